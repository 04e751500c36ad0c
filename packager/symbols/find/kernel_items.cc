#include "symbols/find/kernel_items.h"

#include "formats/kernel/modules.h"
#include "formats/kernel/package_layout.h"

namespace pack::symbols {
namespace {

std::optional<bool> has_kaslr(const std::optional<KernelConfig>& config) {
  const Support support = config ? config->support("RANDOMIZE_BASE") : Support::unknown;
  return support == Support::unknown ? std::nullopt : std::optional(support == Support::yes);
}

// The copy in the kernel has only its exported names.
BundleItem vdso_item(const ElfFile& vdso, const Kernel& kernel, DebugPlaces places) {
  std::vector<ElfFile> files{vdso};
  const auto take = [&](const Bytes& data) {
    if (const auto file = open_with_id(data, vdso.build_id())) files.push_back(*file);
  };
  for (const Root& root : {kernel.debug_package, kernel.package}) {
    if (!root) continue;
    places.roots.push_back(root);
    for (const char* path :
         {"/arch/x86/entry/vdso/vdso64/vdso64.so.dbg", "/arch/x86/entry/vdso/vdso64.so.dbg",
          "/arch/arm64/kernel/vdso/vdso.so.dbg", "/arch/riscv/kernel/vdso/vdso.so.dbg",
          "/arch/riscv/kernel/vdso_cfi/vdso-cfi.so.dbg"}) {
      take(root->read(top_of(*root).str() + path).value_or(Bytes()));
    }
  }
  if (const auto file =
          files.size() == 1 ? find_by_build_id(vdso.build_id(), places) : std::nullopt) {
    take(file->entry.data);
  }
  BundleItem item = item_of(vdso, "[vdso]");
  take_best_files(item, files);
  return item;
}

}  // namespace

std::map<std::string, ImagePath> module_debug_files(const Kernel& kernel) {
  std::map<std::string, ImagePath> modules;
  if (!kernel.debug_package) return modules;
  for (const char* folder : {"/usr/lib/debug/lib/modules/", "/usr/lib/debug/usr/lib/modules/"}) {
    const Walk at = kernel.debug_package->walk(folder + kernel.release);
    if (!at.found()) continue;
    for (const ImagePath& path : kernel.debug_package->files_under(at.path)) {
      const auto name = module_name(ImagePath(replace_all(path.name(), ".ko.debug", ".ko")));
      if (name) modules.emplace(*name, path);
    }
  }
  return modules;
}

Kernel kernel_in(const Bytes& file, const std::string& name) {
  const std::optional<ElfFile> elf = ElfFile::open(file);
  Kernel kernel = elf && !has_code(*elf) ? Kernel() : kernel_of(KernelImage::read(file, name));
  const Bytes contents = kernel.image ? kernel.image->contents : file;
  if (has_elf_magic(contents)) take_kernel_symbols(kernel, contents, name);
  return kernel;
}

Items kernel_items(Kernel kernel, Holds level, const DebugPlaces& places) {
  Items items;
  if (kernel.build_id.empty()) return items;
  BundleItem item{BundleItem::Kind::kernel, kernel.release};
  item.kaslr = has_kaslr(kernel.config);
  const std::vector<Bytes> vdsos = kernel.image ? kernel.image->vdsos : std::vector<Bytes>();
  for (const Bytes& data : vdsos) {
    const std::optional<ElfFile> vdso = ElfFile::open(data);
    if (!vdso || vdso->build_id().empty()) continue;
    // Of several, only a build id in the recording can tell which one ran.
    if (vdsos.size() == 1) item.vdso = vdso->build_id();
    items.push_back({vdso->build_id(), vdso_item(*vdso, kernel, places)});
  }
  const bool has_dwarf = kernel.debug && kernel.debug->has_dwarf();
  if (kernel.symbols.empty() || (level == Holds::full && !has_dwarf)) {
    if (const std::optional<FoundFile> file = find_by_build_id(kernel.build_id, places)) {
      take_kernel_symbols(kernel, file->entry.data, file->name);
    }
  }
  item.kallsyms = Bytes(kernel.symbols.text());
  item.has_link_addresses = !kernel.symbols.empty() && kernel.has_link_addresses;
  std::vector<ElfFile> files;
  if (level == Holds::full && !kernel.symbols.empty()) {
    if (kernel.debug) files.push_back(*kernel.debug);
    // perf needs the code beside the DWARF, and a vmlinux.dbg has none.
    if (const auto code = ElfFile::open(kernel.image ? kernel.image->contents : Bytes())) {
      files.push_back(*code);
    }
  }
  take_best_files(item, files);
  items.push_back({kernel.build_id, item});
  return items;
}

}  // namespace pack::symbols
