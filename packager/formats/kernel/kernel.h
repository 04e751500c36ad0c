#pragma once

#include <optional>
#include <string>

#include "formats/image/file_system.h"
#include "formats/kernel/config.h"
#include "formats/kernel/image.h"
#include "formats/kernel/symbol_table.h"

namespace pack::inline formats {

// What is known of the kernel that an image is for. Any part may be missing.
struct Kernel {
  std::optional<KernelImage> image;
  std::optional<KernelConfig> config;
  std::string release;
  std::string build_id;
  KallsymsTable symbols;
  // `symbols` has the addresses that the kernel was linked at, not those of some boot.
  bool has_link_addresses = false;
  // A vmlinux with its symbols, and perhaps DWARF.
  std::optional<ElfFile> debug;
  // The package or tree that `kernel.debug` names, which may have the modules' debug files.
  Root debug_package;
  // What holds the modules, and where in it they are.
  Root module_root;
  ImagePath module_directory;
  // The package, tarball or tree that `kernel.from` names.
  Root package;
  ImagePath package_top;
};

// All that a kernel image says of itself.
Kernel kernel_of(const KernelImage& image);

// Takes the names of a vmlinux, a System.map or a kallsyms dump; false if it has none to offer.
// Fails if they are another kernel's. `name` is for errors.
bool take_kernel_symbols(Kernel& kernel, const Bytes& file, const std::string& name);

}  // namespace pack::inline formats
