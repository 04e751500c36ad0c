// Will modprobe find the modules?

#include "formats/kernel/modules.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr const char* kCure =
    "use `kernel.modules`, which writes the index; or run depmod on the tree";

Strings loaded_at_boot(const Tree& tree) {
  Strings names;
  for (const Strings& line : read_config_folder(tree, "modules-load.d")) {
    names.push_back(normal_module_name(line[0]));
  }
  return names;
}

// An index may be that of a whole package, so only what is loaded at boot must be there.
void require_file(const Context& context, const ImagePath& folder, const std::string& name,
                  const IndexedModule& module, Findings& findings) {
  const Walk at = context.tree.walk(
      module.path.starts_with('/') ? module.path : folder.str() + "/" + module.path);
  if (at.found(EntryType::file)) return;
  findings.about(at.path).fail(
      fmt::format("{} is loaded at boot, but {} lists it as {}, which is not in the image", name,
                  (folder / "modules.dep").str(), module.path),
      kCure);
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
      if (!path.is_within(folder) || index.contains(name) || (!text && !has(listed, name)))
        continue;
      findings.about(path).fail(fmt::format("{} is not in {}, so modprobe does not find it",
                                            context.shown(path), (folder / "modules.dep").str()),
                                kCure);
    }
    for (const std::string& name : listed) {
      if (index.contains(name)) require_file(context, folder, name, index.at(name), findings);
    }
  }
}

}  // namespace pack::verify
