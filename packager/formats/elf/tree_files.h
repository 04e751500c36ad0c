#pragma once

#include <map>

#include "formats/elf/elf_file.h"
#include "formats/image/tree.h"

namespace pack::inline formats {

// The ELF files of a tree. `release` is for data that will not be read soon.
std::map<ImagePath, ElfFile> open_elf_files(const Tree& tree, bool release = false);

// ELF files there are data for something else.
bool is_firmware_or_debug_data(const ImagePath& path);
std::optional<Arch> commonest_arch(const std::map<ImagePath, ElfFile>& files);

}  // namespace pack::inline formats
