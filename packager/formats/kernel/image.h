#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/arch.h"
#include "base/bytes.h"

namespace pack::inline formats {

// What can be read out of a bootable kernel: a bzImage, an Image (plain, compressed or in an EFI
// wrapper) or a vmlinux.
struct KernelImage {
  // As the user gave it.
  Bytes file;
  // The kernel proper, decompressed. Empty if pack does not know the compression.
  Bytes contents;
  std::optional<Arch> arch;
  // "Linux version ..."
  std::string banner;
  // As `uname -r` prints it.
  std::string release;
  std::string build_id;
  // A RISC-V kernel can have two, and picks one at boot to suit the processor.
  std::vector<Bytes> vdsos;
  // The compressed config that CONFIG_IKCONFIG builds in.
  Bytes built_in_config;

  static KernelImage read(const Bytes& file, const std::string& name);
  // A kernel as a loader has laid it out, perhaps with other programs after it. It has no `file`.
  static KernelImage in_memory(const Bytes& contents, Arch arch);
};

// Whether it starts as a bzImage, an Image or an EFI wrapper does. A vmlinux has no such header.
bool has_boot_header(const Bytes& file);
// The compressed config that CONFIG_IKCONFIG puts into a kernel, or into configs.ko.
Bytes find_built_in_config(const Bytes& contents);

}  // namespace pack::inline formats
