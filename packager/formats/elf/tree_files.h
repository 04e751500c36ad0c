#pragma once

#include <map>

#include "elf/elf_file.h"
#include "image/tree.h"

namespace pack {

// The ELF files of a tree, opened on all cores. `release` is for data that will not be read soon.
std::map<ImagePath, ElfFile> open_elf_files(const Tree& tree, bool release = false);

}  // namespace pack
