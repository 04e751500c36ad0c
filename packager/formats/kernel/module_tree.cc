#include "formats/kernel/module_tree.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/parallel.h"
#include "formats/archive/decoder.h"

namespace pack::inline formats {
namespace {

bool glob_matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// A `softdep` line takes the place of the module's own. Those still ship: kmod would prefer them
// to a line in a file whose name sorts after modules.softdep.
SoftDependencies wanted_by(const std::string& name, SoftDependencies own,
                           const ModprobeRules& rules) {
  for (const auto& [pattern, other] : rules.weak) {
    if (glob_matches(pattern, name)) own.weak.push_back(other);
  }
  for (const auto& [pattern, configured] : rules.soft) {
    if (!glob_matches(pattern, name)) continue;
    for (const Strings& list : {own.before, own.after})
      own.weak.insert(own.weak.end(), list.begin(), list.end());
    return {configured.before, configured.after, own.weak};
  }
  return own;
}

}  // namespace

ModuleTree::ModuleTree(const FileSystem& root, const ImagePath& directory, ModprobeRules rules,
                       OutsideReader read_outside)
    : root_(root),
      directory_(directory),
      rules_(std::move(rules)),
      read_outside_(std::move(read_outside)) {
  std::vector<ImagePath> above{directory};
  find_files(directory, above, DepmodOrder(root, directory.name()));
  const auto file = [&](const char* name) {
    return root.read((directory / name).str()).value_or(Bytes());
  };
  // modprobe goes by the index alone.
  index_ = parse_module_index(file("modules.dep").view());
  for (const auto& [name, module] : index_) {
    const bool is_plain = !module.path.starts_with('/') && !contains(module.path, "..");
    if (is_plain && root.walk(directory.str() + "/" + module.path, false).found())
      files_[name] = directory / module.path;
  }
  for (const std::string& line : words(file("modules.builtin").view())) {
    if (const auto name = module_name(ImagePath(line))) built_in_.push_back(*name);
  }
  const Bytes built_in_info = file("modules.builtin.modinfo");
  for (const std::string_view field : split(built_in_info.view(), '\0')) {
    const size_t at = field.find(".alias=");
    if (at != std::string_view::npos)
      built_in_aliases_.push_back(normal_module_name(field.substr(at + 7)));
  }
}

void ModuleTree::find_files(const ImagePath& folder, std::vector<ImagePath>& above,
                            const DepmodOrder& order) {
  const ImagePath real = above.back();
  for (const std::string& entry : root_.names_in(real)) {
    const ImagePath path = folder / entry;
    const std::optional<std::string> name = module_name(path);
    const Walk at = root_.walk((real / entry).str());
    if (!at.found(EntryType::dir)) {
      const auto rank = [&](const ImagePath& file) {
        return order.rank(*name, below_directory(file));
      };
      if (name && (!files_.contains(*name) || rank(path) < rank(files_[*name])))
        files_[*name] = path;
      continue;
    }
    // `build` and `source` lead to the kernel's own tree.
    const auto leads_back = [&](const ImagePath& passed) { return passed.is_within(at.path); };
    const bool is_link = at.path != real / entry;
    if (entry == ".git" ||
        (is_link && (has({"build", "source"}, entry) || std::ranges::any_of(above, leads_back))))
      continue;
    above.push_back(at.path);
    find_files(path, above, order);
    above.pop_back();
  }
}

std::string ModuleTree::below_directory(const ImagePath& path) const {
  return path.str().substr(directory_.is_root() ? 1 : directory_.str().size() + 1);
}

Module ModuleTree::load(const std::string& name) const {
  const ImagePath& path = files_.at(name);
  std::optional<Bytes> data = root_.read(path.str());
  if (!data && read_outside_) data = read_outside_(path);
  if (!data) {
    fail("missing-module", "{} leads to no file: {}\n  mend or remove that link", path.str(),
         root_.walk(path.str()).obstacle());
  }
  Module module;
  module.data = decompress_if_needed(*data, path.str());
  const std::optional<ElfFile> elf = ElfFile::open(module.data);
  const std::optional<ModuleInfo> info = elf ? ModuleInfo::read(*elf) : std::nullopt;
  if (!info) fail("damaged-module", "{} is not a kernel module, or is damaged", path.str());
  module.info = *info;
  module.name = name;
  module.path = below_directory(path);
  module.path.resize(module.path.rfind(".ko") + 3);
  return module;
}

std::optional<Strings> ModuleTree::lookup(const std::string& request) {
  Strings found;
  bool is_built_in = false;
  for (const auto& [pattern, name] : rules_.aliases) {
    if (!glob_matches(pattern, request)) continue;
    is_built_in = is_built_in || has(built_in_, name);
    if (files_.contains(name)) add_once(found, name);
  }
  if (!found.empty() || is_built_in) return found;
  for (const auto& [name, path] : files_) {
    if (glob_matches(request, name) ||
        (contains(request, "/") && glob_matches("*/" + request, normal_module_name(path.str())))) {
      found.push_back(name);
    }
  }
  const auto is_named = [&](const std::string& name) { return glob_matches(request, name); };
  if (!found.empty() || std::ranges::any_of(built_in_, is_named)) return found;

  if (aliases_.empty()) {
    // Following a link is not for several threads, and one that leads nowhere has no aliases.
    std::vector<std::pair<const std::string, Strings>*> unread;
    for (const auto& [name, path] : files_) {
      if (root_.walk(path.str()).found() || (read_outside_ && read_outside_(path)))
        unread.push_back(&*aliases_.try_emplace(name).first);
    }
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

void ModuleTree::add(const Wish& wish, bool is_loaded) {
  const auto& [name, origin, reason] = wish;
  if (!visited_.insert(name).second) return;
  Module module = load(name);
  // depmod goes by symbols, so it knows of an outside module that stands in for one of the tree's.
  for (const std::string& dependency : index_[name].needs) {
    if (files_.contains(dependency)) add_once(module.info.depends, dependency);
  }
  const ModuleInfo info = module.info;
  const SoftDependencies soft = wanted_by(name, info.soft, rules_);
  const auto for_each_wanted = [&](const Strings& requests, const auto& take) {
    for (const std::string& request : requests) {
      for (const std::string& found : lookup(request).value_or(Strings())) {
        take({found, wish.origin, "wanted by module " + wish.name});
      }
    }
  };
  const std::function<void(const Wish&)> add_too = [&](const Wish& other) {
    add(other, is_loaded);
  };
  const std::function<void(const Wish&)> ship = [&](const Wish& other) {
    unloaded_.push_back(other);
  };
  for (const std::string& dependency : info.depends) {
    if (files_.contains(dependency)) {
      add_too({dependency, origin, "needed by module " + name});
    } else if (!has(built_in_, dependency)) {
      fail("missing-module", "module {} needs {}, which this kernel's modules lack", name,
           dependency);
    }
  }
  for_each_wanted(soft.before, add_too);
  module.origin = origin;
  module.reason = reason;
  module.is_loaded = is_loaded;
  chosen_.push_back(std::move(module));
  for_each_wanted(soft.after, add_too);
  for_each_wanted(soft.weak, ship);
}

std::vector<Module> ModuleTree::closure(const std::vector<Located>& requests,
                                        bool with_blacklisted) {
  for (const Located& request : requests) {
    blame(request.origin, [&] {
      std::string wanted = normal_module_name(request.text);
      if (wanted.ends_with(".ko") && !contains(wanted, "/")) wanted.resize(wanted.size() - 3);
      const std::optional<Strings> found = lookup(wanted);
      if (!found) {
        Strings names = built_in_;
        for (const auto& [name, path] : files_) names.push_back(name);
        fail("missing-module", "this kernel has no module, alias or built-in driver `{}`{}",
             request.text, did_you_mean(wanted, names));
      }
      for (const std::string& name : *found) {
        // As with modprobe, a module that is asked for by its own name is loaded all the same.
        if (name == wanted || !has(rules_.blacklist, name)) {
          add({name, request.origin, ""}, true);
        } else if (with_blacklisted) {
          unloaded_.push_back({name, request.origin, "blacklisted, so not loaded at boot"});
        }
      }
    });
  }
  while (!unloaded_.empty()) {
    for (const Wish& wish : std::exchange(unloaded_, {}))
      blame(wish.origin, [&] { add(wish, false); });
  }
  return in_order_of_loading();
}

// A soft dependency can lead back to a module that is still waiting for its own.
std::vector<Module> ModuleTree::in_order_of_loading() const {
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
