#include "assemble/passes/passes.h"
#include "base/process.h"
#include "fetch/host_root.h"
#include "formats/image/layering.h"
#include "formats/kernel/module_tree.h"

namespace pack::assemble {
namespace {

constexpr const char* kLoadList = "/etc/modules-load.d/pack.conf";

void add_generated(Draft& draft, const ImagePath& path, const Bytes& data, const Origin& origin,
                   const std::string& reason) {
  lay(draft.tree, path, with_reason(Entry::file(data, 0644, origin), reason));
}

// kmod's own depmod writes the indexes: its modprobe reads only the binary ones.
void add_module_index(Draft& draft, const Kernel& kernel, const ImagePath& home,
                      const Origin& origin) {
  const TempDir scratch;
  const fs::path copy = scratch / "lib/modules" / home.name();
  std::string order;
  for (const auto& [path, entry] :
       draft.tree.subtree(ensure_directory(draft.tree, home.str(), origin))) {
    if (!entry.is_file() || !module_name(path)) continue;
    write_file(copy / path.relative(), entry.data);
    order += path.relative() + "\n";
  }
  // Without an order, depmod's output follows the order of the directory.
  write_file(copy / "modules.order", order);
  for (const char* name : {"modules.builtin", "modules.builtin.modinfo"}) {
    write_file(copy / name,
               kernel.module_root->read((kernel.module_directory / name).str()).value_or(Bytes()));
  }
  run_or_fail(
      {.argv = {"depmod", "--basedir", scratch.path(), "--config", "/dev/null", home.name()},
       .package = "kmod"});
  for (const std::string& name : list_directory(copy)) {
    if (name.starts_with("modules.") && is_file(copy / name)) {
      add_generated(draft, home / name, read_file(copy / name), origin, "the module index");
    }
  }
}

ModuleTree::OutsideReader outside_reader(Draft& draft, const Root& root) {
  const auto* host = dynamic_cast<const fetch::HostRoot*>(root.get());
  if (host == nullptr) return {};
  return [&draft, host](const ImagePath& link) {
    const fs::path file = host->host_path(link);
    return is_file(file) ? std::optional(draft.sources.context().inputs.read(file)) : std::nullopt;
  };
}

}  // namespace

void add_modules(Draft& draft) {
  if (!draft.manifest.kernel || !draft.kernel || draft.manifest.kernel->modules.empty()) return;
  const fetch::KernelSpec& spec = *draft.manifest.kernel;
  const Kernel& kernel = *draft.kernel;
  const Origin& origin = spec.modules[0].origin;
  if (!kernel.module_root) {
    fail_at(origin, "missing-module",
            "there is nowhere to take modules from\n  set `kernel.from` or `kernel.module-tree`");
  }

  const std::vector<Module> modules =
      ModuleTree(*kernel.module_root, kernel.module_directory, ModprobeRules::read(draft.tree),
                 outside_reader(draft, kernel.module_root))
          .closure(spec.modules, spec.module_layout == ModuleLayout::depmod);
  const std::string release =
      kernel.release.empty() && !modules.empty() ? modules[0].info.release : kernel.release;
  blame(origin, [&] {
    const ImagePath all("/lib/modules");
    std::string load_list;
    for (size_t i = 0; i < modules.size(); ++i) {
      const Module& module = modules[i];
      const ImagePath path = spec.module_layout == ModuleLayout::depmod
                                 ? all / release / module.path
                                 : all / fmt::format("{:0{}}", i, modules.size() > 1000 ? 5 : 3) /
                                       ImagePath(module.path).name();
      // Its debug file may lie near it.
      FoundFile file{Entry::file(module.data, 0644, module.origin), module.path, kernel.module_root,
                     kernel.module_directory / module.path};
      file.entry.reason = module.reason;
      draft.add_file(path, {file});
      add_firmware(draft, module, release);
      if (module.is_loaded) load_list += module.name + "\n";
    }
    if (spec.module_layout != ModuleLayout::depmod || release.empty()) return;
    add_module_index(draft, kernel, all / release, origin);
    add_generated(draft, ImagePath(kLoadList), Bytes(load_list), origin,
                  "the modules to load at boot");
  });
}

}  // namespace pack::assemble
