#pragma once

#include <optional>

#include "formats/elf/elf_file.h"

namespace pack::symbols {

// The ELF file that .gnu_debugdata holds: the names of the functions that .dynsym lacks. Nothing
// if there is none; and with a warning, if it is damaged or of another build.
std::optional<ElfFile> mini_debug_info(const ElfFile& file);

}  // namespace pack::symbols
