// Will modprobe find the modules?

#include <fnmatch.h>

#include <algorithm>

#include "formats/kernel/modules.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kIndexCure =
    "use `kernel.modules`, which writes the index; or run depmod on the tree";

Strings loaded_at_boot(const Tree& tree) {
  Strings names;
  for (const Strings& line : read_config_folder(tree, "modules-load.d")) {
    names.push_back(normal_module_name(line[0]));
  }
  return names;
}

// An index may be that of a whole package, so not all that it lists must be there.
void require_file(const Context& context, const ImagePath& folder, const std::string& subject,
                  const IndexedModule& module, Findings& findings) {
  const Walk at = context.tree.walk(
      module.path.starts_with('/') ? module.path : folder.str() + "/" + module.path);
  if (at.found(EntryType::file)) return;
  findings.about(at.path).fail(fmt::format("{}, but {} lists it as {}, which is not in the image",
                                           subject, (folder / "modules.dep").str(), module.path),
                               kIndexCure);
}

// Where nothing lists what is built in, any name may be.
bool is_built_in_or_alias(const Tree& tree, const ImagePath& folder, const std::string& name) {
  const std::optional<Bytes> built_in = tree.read(folder.str() + "/modules.builtin");
  if (!built_in || built_in->empty() ||
      contains(normal_module_name(built_in->view()), "/" + name + ".ko"))
    return true;
  Strings patterns;
  for (const auto& [pattern, module] : ModprobeRules::read(tree).aliases)
    patterns.push_back(pattern);
  for (const char* file : {"/modules.alias", "/modules.builtin.modinfo"}) {
    const Bytes text = tree.read(folder.str() + file).value_or(Bytes());
    const Strings all = words(replace_all(replace_all(text.view(), {"\0", 1}, " "), "=", " "));
    for (size_t i = 1; i < all.size(); ++i) {
      if (all[i - 1].ends_with("alias")) patterns.push_back(normal_module_name(all[i]));
    }
  }
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

// kmod reads only modules.dep.bin. It has each line of the text after a priority of four bytes,
// high bytes first, of which the last two are all that a tree of modules needs.
std::set<std::string_view> paths_in(std::string_view binary) {
  std::set<std::string_view> paths;
  for (const std::string_view piece : split(binary, '\0')) {
    const size_t colon = piece.rfind(':');
    for (size_t start = 0; colon != std::string_view::npos && start <= 2 && start < colon; ++start)
      paths.insert(piece.substr(start, colon - start));
  }
  return paths;
}

void judge_load_list(const Context& context, const ImagePath& folder,
                     const std::map<std::string, IndexedModule>& index, Findings& findings) {
  const std::optional<Bytes> binary = context.tree.read(folder.str() + "/modules.dep.bin");
  const std::set<std::string_view> in_binary = paths_in(binary ? binary->view() : "");
  for (const std::string& name : loaded_at_boot(context.tree)) {
    const std::string subject = name + " is loaded at boot";
    const auto module = index.find(name);
    if (module == index.end()) {
      if (is_built_in_or_alias(context.tree, folder, name)) continue;
      findings.about(folder).fail(
          fmt::format("{}, but {} has no module, alias or built-in driver of that name", subject,
                      folder.str()),
          "add it to `kernel.modules`, or take it out of modules-load.d");
      continue;
    }
    require_file(context, folder, subject, module->second, findings);
    if (binary && !in_binary.contains(module->second.path)) {
      findings.about(folder / module->second.path)
          .fail(fmt::format("{}, but is not in {}/modules.dep.bin", subject, folder.str()),
                kIndexCure);
    }
  }
}

}  // namespace

void judge_module_index(const Context& context, const std::vector<ImagePath>& modules,
                        Findings& findings) {
  const Tree& tree = context.tree;
  const Strings listed = loaded_at_boot(tree);
  for (const std::string& release : tree.list("/lib/modules")) {
    const ImagePath folder = tree.walk("/lib/modules/" + release).path;
    const std::optional<Bytes> text = tree.read(folder.str() + "/modules.dep");
    const auto index = parse_module_index(text.value_or(Bytes()).view());
    for (const ImagePath& path : modules) {
      const std::string name = module_name(path).value_or("");
      // With no index at all, the image's init may load each by its path.
      if (!path.is_within(folder) || (!text && !has(listed, name))) continue;
      if (const auto module = index.find(name); module != index.end()) {
        require_file(context, folder, context.shown(path) + " ships", module->second, findings);
        continue;
      }
      findings.about(path).fail(fmt::format("{} is not in {}, so modprobe does not find it",
                                            context.shown(path), (folder / "modules.dep").str()),
                                kIndexCure);
    }
    if (text) judge_load_list(context, folder, index, findings);
  }
}

}  // namespace pack::verify
