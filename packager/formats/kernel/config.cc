#include "formats/kernel/config.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"

namespace pack::inline formats {
namespace {

constexpr std::string_view kPrefix = "CONFIG_";

bool is_option_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || c == '-' || std::isalnum(static_cast<unsigned char>(c)) != 0;
  });
}

std::optional<std::pair<std::string, std::string>> parse_line(std::string_view line) {
  if (line.starts_with('#')) {
    const Strings parts = words(line.substr(1));
    const bool unset = line.starts_with("# CONFIG_") && parts.size() >= 4 && parts[1] == "is" &&
                       parts[2] == "not" && parts[3] == "set";
    if (!unset) return std::nullopt;
    return std::pair(parts[0].substr(kPrefix.size()), "n");
  }
  const size_t equals = line.find('=');
  if (!line.starts_with(kPrefix) || equals == std::string_view::npos) return std::nullopt;
  const std::string_view name = trim(line.substr(kPrefix.size(), equals - kPrefix.size()));
  if (!is_option_name(name)) return std::nullopt;
  std::string_view value = trim(line.substr(equals + 1));
  if (!value.starts_with('"')) value = trim(value.substr(0, value.find('#')));
  return std::pair<std::string, std::string>(name, value);
}

Support support_in(const KernelConfig::Settings& settings, const std::string& option, bool whole) {
  const auto it = settings.find(option);
  if (it == settings.end()) return whole ? Support::no : Support::unknown;
  if (it->second.value == "y") return Support::yes;
  return it->second.value == "m" ? Support::module : Support::no;
}

[[noreturn]] void refuse(const std::string& name, const std::string& what) {
  fail("no-kernel-config",
       "{} is not a kernel config: it is {}\n  give a .config, or /proc/config.gz", name, what);
}

std::string text_of(const Bytes& raw, const std::string& name) {
  const Bytes plain = decompress_if_needed(raw, name);
  try {
    // Lines that were pasted from a web page have no-break spaces.
    return replace_all(decode_text(plain.view(), name), "\xC2\xA0", " ");
  } catch (const Error&) {
    // For a config in another encoding, that error names the cause.
    if (contains(replace_all(plain.view().substr(0, 4 * kKiB), {"\0", 1}, ""), "CONFIG_")) throw;
    refuse(name, describe_contents(plain.view()));
  }
}

}  // namespace

std::string to_string(Support support) {
  return std::array{"no", "unknown", "module", "yes"}.at(static_cast<size_t>(support));
}

std::optional<KernelVersion> KernelVersion::parse(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  const std::vector<std::string_view> parts =
      split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (parts.size() < 2) return std::nullopt;
  const std::optional<uint64_t> first = parse_number(parts[0]);
  const std::optional<uint64_t> second = parse_number(parts[1]);
  return first && second ? std::optional(KernelVersion{*first, *second}) : std::nullopt;
}

std::string KernelVersion::str() const {
  return fmt::format("{}.{}", major, minor);
}

std::string config_line(const std::string& option, const std::string& value) {
  return value == "n" ? fmt::format("# {}{} is not set", kPrefix, option)
                      : fmt::format("{}{}={}", kPrefix, option, value);
}

// Other projects use kconfig too, with the same prefix and some of the same names.
void KernelConfig::read_header(std::string_view line, const std::string& name) {
  const Strings parts = words(line);
  if (line.starts_with("# Linux/")) {
    header_ = line;
    if (parts.size() > 2) version_ = KernelVersion::parse(parts[2]);
  } else if (parts.size() > 2 && (parts.back() == "Configuration" || parts[2] == "version:") &&
             has({"Busybox", "BusyBox", "U-Boot", "OpenWrt", "Buildroot", "coreboot"}, parts[1])) {
    refuse(name, "a config of " + parts[1]);
  }
}

KernelConfig KernelConfig::parse_fragment(const Bytes& raw, const std::string& name) {
  const std::string text = text_of(raw, name);
  KernelConfig config;
  std::vector<std::pair<Origin, std::string_view>> strays;
  Origin origin{name, 0};
  bool is_base = true;
  for (const std::string_view untrimmed : split(text, '\n')) {
    ++origin.line;
    const std::string_view line = trim(untrimmed);
    if (const auto option = parse_line(line)) {
      // From the first option that changes its value on, this is a fragment that was appended.
      const Setting* earlier = config.find(option->first);
      is_base = is_base && (earlier == nullptr || earlier->value == option->second);
      config.set(option->first, option->second, origin);
      if (is_base) config.base_[option->first] = *config.find(option->first);
    } else if (line.starts_with('#')) {
      if (config.settings_.empty()) config.read_header(line, name);
    } else if (!line.empty()) {
      strays.emplace_back(origin, line);
    }
  }
  if (!strays.empty() && config.settings_.empty()) {
    refuse(name, describe_contents(text) + " with no CONFIG_ line");
  }
  // A title above a few options is forgiven; a script or a page that mentions some is not.
  if (strays.size() > std::max<size_t>(config.settings_.size(), 3)) {
    refuse(name, fmt::format("text with only {} among {} others",
                             count_of(config.settings_.size(), "CONFIG_ line"), strays.size()));
  }
  if (!strays.empty()) {
    warn("config-line-ignored",
         "{}: `{}` is ignored{}\n  a line is CONFIG_NAME=VALUE, or `# CONFIG_NAME is not set`",
         strays[0].first.str(), strays[0].second.substr(0, 80),
         strays.size() > 1 ? fmt::format(", and {} more", strays.size() - 1) : "");
  }
  // Nobody sets the HAVE_ options: only kconfig writes them, and it writes dozens.
  config.whole_ = std::ranges::count_if(config.settings_, [](const auto& option) {
                    return option.first.starts_with("HAVE_");
                  }) >= 20;
  return config;
}

KernelConfig KernelConfig::parse(const Bytes& raw, const std::string& name) {
  KernelConfig config = parse_fragment(raw, name);
  if (config.settings_.empty()) refuse(name, raw.empty() ? "empty" : "text with no CONFIG_ line");
  return config;
}

void KernelConfig::lay(const KernelConfig& fragment) {
  for (const auto& [option, setting] : fragment.settings_) {
    settings_[option] = {setting.value, setting.origin, next_order_ + setting.order};
  }
  next_order_ += fragment.next_order_;
  lines_ += fragment.lines_;
  whole_ = whole_ || fragment.whole_;
  if (!version_) version_ = fragment.version_;
}

void KernelConfig::set(const std::string& option, const std::string& value, const Origin& origin) {
  settings_[option] = {value, origin, next_order_++};
  lines_ += config_line(option, value) + "\n";
}

Support KernelConfig::support(const std::string& option) const {
  return support_in(settings_, option, whole_);
}

Support KernelConfig::base_support(const std::string& option) const {
  return support_in(base_, option, whole_);
}

const KernelConfig::Setting* KernelConfig::find(const std::string& option) const {
  const auto it = settings_.find(option);
  return it == settings_.end() ? nullptr : &it->second;
}

std::string KernelConfig::value(const std::string& option) const {
  const Setting* setting = find(option);
  return setting == nullptr || setting->value == "n" ? "" : replace_all(setting->value, "\"", "");
}

std::optional<Arch> KernelConfig::arch() const {
  const auto on = [&](const char* option) { return support(option) == Support::yes; };
  if (on("X86_64")) return Arch::x86_64;
  if (on("ARM64")) return Arch::aarch64;
  if (on("ARCH_RV64I") || (on("RISCV") && on("64BIT"))) return Arch::riscv64;
  return assumed_arch_;
}

std::string KernelConfig::text() const {
  return (header_.empty() ? "" : header_ + "\n") + lines_;
}

}  // namespace pack::inline formats
