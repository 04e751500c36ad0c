#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/kernel/kernel.h"

// What the kernel compares when it links a module in.

namespace pack::inline formats {

// By name. A symbol has a checksum of its type under CONFIG_MODVERSIONS.
using VersionedSymbols = std::map<std::string, std::optional<uint32_t>, std::less<>>;

struct ModuleLinkage {
  static ModuleLinkage of(const ElfFile& module);

  VersionedSymbols imports;
  VersionedSymbols exports;
};

// Empty unless the image holds an ELF file with its sections, as a vmlinux and a bzImage do.
VersionedSymbols kernel_exports(const KernelImage& image);

// The words of the kernel's vermagic that follow its release.
std::optional<std::string> kernel_features(const KernelImage& image);

}  // namespace pack::inline formats
