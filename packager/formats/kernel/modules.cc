#include "formats/kernel/modules.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/parallel.h"
#include "formats/archive/decoder.h"

namespace pack::inline formats {
namespace {

// Dashes and underscores are alike, except inside the brackets of a pattern.
std::string normalized(std::string_view name) {
  std::string result(name);
  bool in_brackets = false;
  for (char& c : result) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == '-' && !in_brackets) c = '_';
  }
  return result;
}

bool glob_matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

void read_soft_dependencies(std::string_view value, ModuleInfo& info) {
  Strings* list = nullptr;
  for (const std::string& word : words(value)) {
    if (word == "pre:" || word == "post:") {
      list = word == "pre:" ? &info.soft_before : &info.soft_after;
    } else if (list != nullptr) {
      list->push_back(normalized(word));
    }
  }
}

}  // namespace

std::optional<ModuleInfo> ModuleInfo::read(const ElfFile& module) {
  const ElfSection* section = module.section(".modinfo");
  if (section == nullptr || module.is_truncated()) return std::nullopt;
  ModuleInfo info;
  for (const std::string_view field : split(section->data, '\0')) {
    const std::string_view key = field.substr(0, field.find('='));
    const std::string_view value = field.substr(std::min(key.size() + 1, field.size()));
    if (key == "name") info.name = normalized(value);
    if (key == "vermagic") info.release = value.substr(0, value.find(' '));
    if (key == "alias") info.aliases.push_back(normalized(value));
    if (key == "firmware") info.firmware.emplace_back(value);
    if (key == "softdep") read_soft_dependencies(value, info);
    if (key == "weakdep") info.soft_after.push_back(normalized(value));
    if (key == "depends") info.depends = words(normalized(replace_all(value, ",", " ")));
  }
  return info;
}

std::optional<std::string> module_name(const ImagePath& path) {
  const std::string name = path.name();
  for (const std::string_view ending : {".ko", ".ko.xz", ".ko.zst", ".ko.gz"}) {
    if (name.ends_with(ending)) return normalized(name.substr(0, name.size() - ending.size()));
  }
  return std::nullopt;
}

std::multimap<std::string, ImagePath> packaged_module_debug_files(const FileSystem& root,
                                                                  const ImagePath& directory) {
  std::multimap<std::string, ImagePath> files;
  const Walk top = root.walk((directory / kModuleDebugFolder).str());
  if (!top.found(EntryType::dir)) return files;
  for (const ImagePath& path : root.files_under(top.path)) {
    const std::string name = path.name();
    if (name.ends_with(".ko.dbg")) {
      files.emplace(normalized(name.substr(0, name.rfind(".ko.dbg"))), path);
    }
  }
  return files;
}

ModuleTree::ModuleTree(const FileSystem& root, const ImagePath& directory)
    : root_(root), directory_(directory) {
  for (const ImagePath& path : root.files_under(directory, ".git")) {
    const std::optional<std::string> name = module_name(path);
    if (!name) continue;
    // As with depmod, a module under updates/ wins.
    if (!files_.contains(*name) || path.is_within(directory / "updates")) files_[*name] = path;
  }
  const auto file = [&](const char* name) {
    return root.read((directory / name).str()).value_or(Bytes());
  };
  for (const std::string& line : words(file("modules.builtin").view())) {
    if (const auto name = module_name(ImagePath(line))) built_in_.push_back(*name);
  }
  const Bytes built_in_info = file("modules.builtin.modinfo");
  for (const std::string_view field : split(built_in_info.view(), '\0')) {
    const size_t at = field.find(".alias=");
    if (at != std::string_view::npos) built_in_aliases_.push_back(normalized(field.substr(at + 7)));
  }
}

Module ModuleTree::load(const std::string& name) const {
  const ImagePath& path = files_.at(name);
  Module module;
  module.data = decompress_if_needed(root_.load(path).data, path.str());
  const std::optional<ElfFile> elf = ElfFile::open(module.data);
  const std::optional<ModuleInfo> info = elf ? ModuleInfo::read(*elf) : std::nullopt;
  if (!info) fail("damaged-module", "{} is not a kernel module, or is damaged", path.str());
  module.info = *info;
  module.name = name;
  module.path = path.str().substr(directory_.is_root() ? 1 : directory_.str().size() + 1);
  module.path.resize(module.path.rfind(".ko") + 3);
  return module;
}

std::optional<Strings> ModuleTree::lookup(const std::string& request) {
  Strings found;
  for (const auto& [name, path] : files_) {
    if (glob_matches(request, name) ||
        (contains(request, "/") && glob_matches("*/" + request, normalized(path.str())))) {
      found.push_back(name);
    }
  }
  const auto is_named = [&](const std::string& name) { return glob_matches(request, name); };
  if (!found.empty() || std::ranges::any_of(built_in_, is_named)) return found;

  if (aliases_.empty()) {
    std::vector<std::pair<const std::string, Strings>*> unread;
    unread.reserve(files_.size());
    for (const auto& [name, path] : files_) unread.push_back(&*aliases_.try_emplace(name).first);
    parallel_for(unread.size(),
                 [&](size_t i) { unread[i]->second = load(unread[i]->first).info.aliases; });
  }
  const auto answers = [&](const std::string& alias) { return glob_matches(alias, request); };
  for (const auto& [name, aliases] : aliases_) {
    if (std::ranges::any_of(aliases, answers)) found.push_back(name);
  }
  if (!found.empty() || std::ranges::any_of(built_in_aliases_, answers)) return found;
  return std::nullopt;
}

void ModuleTree::add(const std::string& name, const Origin& origin, const std::string& reason) {
  if (!visited_.insert(name).second) return;
  Module module = load(name);
  const ModuleInfo info = module.info;
  const auto add_soft = [&](const Strings& requests) {
    for (const std::string& request : requests) {
      for (const std::string& found : lookup(request).value_or(Strings())) {
        add(found, origin, "wanted by module " + name);
      }
    }
  };
  for (const std::string& dependency : info.depends) {
    if (files_.contains(dependency)) {
      add(dependency, origin, "needed by module " + name);
    } else if (!has(built_in_, dependency)) {
      fail("missing-module", "module {} needs {}, which this kernel's modules lack", name,
           dependency);
    }
  }
  add_soft(info.soft_before);
  module.origin = origin;
  module.reason = reason;
  chosen_.push_back(std::move(module));
  add_soft(info.soft_after);
}

std::vector<Module> ModuleTree::closure(const std::vector<Located>& requests) {
  for (const Located& request : requests) {
    blame(request.origin, [&] {
      std::string wanted = normalized(request.text);
      if (wanted.ends_with(".ko") && !contains(wanted, "/")) wanted.resize(wanted.size() - 3);
      const std::optional<Strings> found = lookup(wanted);
      if (!found) {
        Strings names = built_in_;
        for (const auto& [name, path] : files_) names.push_back(name);
        fail("missing-module", "this kernel has no module, alias or built-in driver `{}`{}",
             request.text, did_you_mean(wanted, names));
      }
      for (const std::string& name : *found) add(name, request.origin, "");
    });
  }
  // A soft dependency can lead back to a module that is still waiting for its own.
  std::vector<Module> ordered;
  std::set<std::string> placed;
  const std::function<void(const Module&)> place = [&](const Module& module) {
    if (!placed.insert(module.name).second) return;
    for (const std::string& dependency : module.info.depends) {
      const auto it = std::ranges::find(chosen_, dependency, &Module::name);
      if (it != chosen_.end()) place(*it);
    }
    ordered.push_back(module);
  };
  std::ranges::for_each(chosen_, place);
  return ordered;
}

}  // namespace pack::inline formats
