#include "cli/command.h"

#include <algorithm>

#include "base/parallel.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

std::vector<Subcommand>& registered() {
  static std::vector<Subcommand> commands;
  return commands;
}

}  // namespace

Parameters joined(Parameters first, const Parameters& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Parameter json_flag(const char* help) {
  return {"--json", &console().wants_json, help};
}

Registration::Registration(const char* name, const char* summary, const char* example,
                           std::function<int()> run, Parameters parameters) {
  if (run) {
    parameters.push_back({"-v,--verbose", &console().is_verbose,
                          "Show every finding, not only the first of a kind"});
  }
  registered().insert(
      std::ranges::upper_bound(registered(), std::string(name), {}, &Subcommand::name),
      {name, summary, example, std::move(parameters), std::move(run)});
}

const std::vector<Subcommand>& all_commands() {
  return registered();
}

std::pair<std::string, std::string> split_assignment(const std::string& text,
                                                     const std::string& flag) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    fail("bad-value", "{} {}: expected NAME=VALUE", flag, text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Definitions parse_definitions(const Strings& assignments) {
  Definitions definitions;
  for (const std::string& text : assignments) {
    auto [name, value] = split_assignment(text, "-D");
    definitions[name] = value;
  }
  return definitions;
}

uint64_t parse_count(const std::string& text, const std::string& flag) {
  const uint64_t count = parse_number(text).value_or(0);
  if (count == 0 || count > UINT32_MAX) {
    fail("bad-value", "{} {}: expected a whole number from 1 up", flag, text);
  }
  return count;
}

void apply_jobs(const std::string& text) {
  constexpr uint64_t kMostJobs = 1024;
  if (!text.empty()) set_jobs(static_cast<unsigned>(std::min(parse_count(text, "-j"), kMostJobs)));
}

std::optional<Arch> parse_arch_flag(const std::string& text) {
  if (text.empty()) return std::nullopt;
  return blame({"--arch"}, [&] { return parse_arch(text); });
}

Parameters ReadFlags::after(const Parameters& own) {
  const ReadLimits usual;
  return joined(
      own, {{"--platform", &platform, kPlatformHelp, "NAME"},
            {"--max-unpacked", &max_unpacked,
             "Refuse an image that unpacks to more; default " + human_size(usual.unpacked), "SIZE"},
            {"--max-entries", &max_entries,
             fmt::format("Refuse an image with more entries; default {}", usual.entries), "N"},
            {"--max-link-depth", &max_link_depth,
             fmt::format("Symlinks that an entry's path may cross; default {}, the kernel's",
                         usual.link_depth),
             "N"}});
}

ReadLimits ReadFlags::limits() const {
  ReadLimits limits;
  if (!max_unpacked.empty()) {
    limits.unpacked = blame({"--max-unpacked"}, [&] { return parse_size(max_unpacked); });
  }
  if (!max_entries.empty()) limits.entries = parse_count(max_entries, "--max-entries");
  if (!max_link_depth.empty()) {
    limits.link_depth = static_cast<unsigned>(parse_count(max_link_depth, "--max-link-depth"));
  }
  return limits;
}

}  // namespace pack::cli
