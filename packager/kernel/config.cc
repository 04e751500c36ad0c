#include "kernel/config.h"

#include <algorithm>

#include "archive/decoder.h"
#include "archive/file_kind.h"
#include "base/text.h"

namespace pack {
namespace {

constexpr std::string_view kPrefix = "CONFIG_";

std::optional<std::pair<std::string, std::string>> parse_line(std::string_view line) {
  if (line.starts_with('#')) {
    const Strings parts = words(line.substr(1));
    const bool unset = parts.size() >= 4 && parts[0].starts_with(kPrefix) && parts[1] == "is" &&
                       parts[2] == "not" && parts[3] == "set";
    if (!unset || !line.starts_with("# CONFIG_")) return std::nullopt;
    return std::pair(parts[0].substr(kPrefix.size()), "n");
  }
  const size_t equals = line.find('=');
  if (!line.starts_with(kPrefix) || equals == std::string_view::npos) return std::nullopt;
  std::string_view value = trim(line.substr(equals + 1));
  if (!value.starts_with('"')) value = trim(value.substr(0, value.find('#')));
  return std::pair<std::string, std::string>(
      trim(line.substr(kPrefix.size(), equals - kPrefix.size())), value);
}

}  // namespace

std::string to_string(Support support) {
  switch (support) {
    case Support::no:
      return "no";
    case Support::module:
      return "module";
    case Support::yes:
      return "yes";
    default:
      return "unknown";
  }
}

KernelConfig KernelConfig::parse(const Bytes& raw, const std::string& name) {
  // Lines that were pasted from a web page have no-break spaces.
  const std::string text =
      replace_all(decode_text(decompress_if_needed(raw, name).view(), name), "\xC2\xA0", " ");
  KernelConfig config;
  for (const std::string_view untrimmed : split(text, '\n')) {
    const std::string_view line = trim(untrimmed);
    if (auto option = parse_line(line)) {
      config.values_.insert_or_assign(std::move(option->first), std::move(option->second));
    } else if (config.values_.empty() && line.starts_with("# Linux/")) {
      config.header_ = line;
    }
  }
  if (config.values_.empty()) {
    fail(
        "{} is not a kernel config: it is {} with no CONFIG_ line\n  give a .config, or "
        "/proc/config.gz",
        name, describe_contents(text));
  }
  // Nobody sets the HAVE_ options: only kconfig writes them, and it writes dozens.
  config.whole_ = std::ranges::count_if(config.values_, [](const auto& option) {
                    return option.first.starts_with("HAVE_");
                  }) >= 20;
  return config;
}

Support KernelConfig::support(const std::string& option) const {
  const auto it = values_.find(option);
  if (it == values_.end()) return whole_ ? Support::no : Support::unknown;
  if (it->second == "y") return Support::yes;
  return it->second == "m" ? Support::module : Support::no;
}

std::string KernelConfig::value(const std::string& option) const {
  const auto it = values_.find(option);
  return it == values_.end() || it->second == "n" ? "" : replace_all(it->second, "\"", "");
}

std::optional<Arch> KernelConfig::arch() const {
  if (support("X86_64") == Support::yes) return Arch::x86_64;
  if (support("ARM64") == Support::yes) return Arch::aarch64;
  if (support("RISCV") == Support::yes && support("64BIT") == Support::yes) return Arch::riscv64;
  return std::nullopt;
}

std::string KernelConfig::text() const {
  std::string text = header_.empty() ? "" : header_ + "\n";
  for (const auto& [option, value] : values_) {
    text += value == "n" ? fmt::format("# {}{} is not set\n", kPrefix, option)
                         : fmt::format("{}{}={}\n", kPrefix, option, value);
  }
  return text;
}

}  // namespace pack
