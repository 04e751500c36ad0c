#include "assemble/output/spare_modules.h"

#include "formats/kernel/module_tree.h"

namespace pack::assemble {

void write_spare_modules(const Kernel& kernel, bool is_squashfs, const fs::path& folder) {
  if (!kernel.module_root || kernel.module_directory.is_root()) return;
  const std::vector<std::pair<const char*, const char*>> drivers{
      {"VIRTIO_PCI", "virtio_pci"},
      {"VIRTIO_MMIO", "virtio_mmio"},
      {"VIRTIO_BLK", "virtio_blk"},
      {"VIRTIO_NET", "virtio_net"},
      is_squashfs ? std::pair("SQUASHFS", "squashfs") : std::pair("EXT4_FS", "ext4")};
  ModuleTree tree(*kernel.module_root, kernel.module_directory);
  std::vector<Module> modules;
  for (const auto& [option, name] : drivers) {
    const Support support = kernel.config ? kernel.config->support(option) : Support::unknown;
    if (support == Support::no || support == Support::yes) continue;
    try {
      modules = tree.closure({{name, {}}});
    } catch (const Error& error) {
      // The image is sound without it, and a boot names the driver that it misses.
      if (error.diagnostic().id != "missing-module") throw;
    }
  }
  for (const Module& module : modules) write_file(folder / module.path, module.data);
  for (const char* list : {"modules.builtin", "modules.builtin.modinfo"}) {
    const std::optional<Bytes> text =
        kernel.module_root->read((kernel.module_directory / list).str());
    if (text && !modules.empty()) write_file(folder / list, *text);
  }
}

}  // namespace pack::assemble
