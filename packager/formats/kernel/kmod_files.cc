#include "formats/kernel/kmod_files.h"

#include <regex.h>

#include <algorithm>

namespace pack::inline formats {
namespace {

std::string name_in_path(std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return normal_module_name(file.substr(0, file.find('.')));
}

bool release_matches(const std::string& pattern, const std::string& release) {
  regex_t compiled;
  if (pattern == "*") return true;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const bool matches = regexec(&compiled, release.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matches;
}

}  // namespace

std::string normal_module_name(std::string_view name) {
  std::string result(name);
  bool in_brackets = false;
  for (char& c : result) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == '-' && !in_brackets) c = '_';
  }
  return result;
}

std::vector<Strings> read_config_folder(const FileSystem& root, const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const char* top : {"/etc/", "/run/", "/usr/local/lib/", "/usr/lib/", "/lib/"}) {
    for (const std::string& name : root.list(top + folder)) {
      if (name.ends_with(".conf") && !name.starts_with('.'))
        files.emplace(name, fmt::format("{}{}/{}", top, folder, name));
    }
  }
  std::vector<Strings> lines;
  for (const auto& [name, path] : files) {
    const std::string text = replace_all(root.read(path).value_or(Bytes()).view(), "\\\n", "");
    for (const std::string_view line : split(text, '\n')) {
      Strings parts = words(line);
      if (!parts.empty() && !contains("#;", parts[0].substr(0, 1)))
        lines.push_back(std::move(parts));
    }
  }
  return lines;
}

void SoftDependencies::read(const Strings& words) {
  Strings* list = nullptr;
  for (const std::string& word : words) {
    if (word == "pre:" || word == "post:") {
      list = word == "pre:" ? &before : &after;
    } else if (list != nullptr) {
      list->push_back(normal_module_name(word));
    }
  }
}

ModprobeRules ModprobeRules::read(const FileSystem& root) {
  ModprobeRules rules;
  for (const Strings& line : read_config_folder(root, "modprobe.d")) {
    if (line.size() < 2) continue;
    const std::string name = normal_module_name(line[1]);
    const bool does_nothing = line[0] == "install" && line.size() == 3 &&
                              has({"true", "false"}, ImagePath(line[2]).name());
    if (line[0] == "blacklist" || does_nothing) rules.blacklist.push_back(name);
    if (line[0] == "softdep") rules.soft.emplace_back(name, SoftDependencies()).second.read(line);
    if (line[0] == "alias" && line.size() > 2)
      rules.aliases.emplace_back(name, normal_module_name(line[2]));
    for (size_t i = 2; line[0] == "weakdep" && i < line.size(); ++i) {
      rules.weak.emplace_back(name, normal_module_name(line[i]));
    }
  }
  return rules;
}

std::map<std::string, IndexedModule> parse_module_index(std::string_view text) {
  std::map<std::string, IndexedModule> index;
  for (const std::string_view line : split(text, '\n')) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || line.starts_with('#')) continue;
    IndexedModule module{std::string(line.substr(0, colon)), words(line.substr(colon + 1))};
    std::ranges::transform(module.needs, module.needs.begin(), name_in_path);
    index.emplace(name_in_path(module.path), module);
  }
  return index;
}

DepmodOrder::DepmodOrder(const FileSystem& root, const std::string& release) {
  for (const Strings& line : read_config_folder(root, "depmod.d")) {
    if (line[0] == "search") search_.insert(search_.end(), line.begin() + 1, line.end());
    if (line[0] == "override" && line.size() == 4 && release_matches(line[2], release)) {
      overrides_.emplace(normal_module_name(line[1]), line[3]);
    }
  }
  if (search_.empty()) search_ = {"updates"};
}

size_t DepmodOrder::rank(const std::string& name, const std::string& path) const {
  for (auto [it, last] = overrides_.equal_range(name); it != last; ++it) {
    if (path.substr(0, path.rfind('/')) == it->second) return 0;
  }
  auto place = std::ranges::find_if(
      search_, [&](const std::string& folder) { return path.starts_with(folder + "/"); });
  if (place == search_.end()) place = std::ranges::find(search_, "built-in");
  return 1 + static_cast<size_t>(place - search_.begin());
}

}  // namespace pack::inline formats
