#pragma once

#include <string>

#include "formats/elf/elf_file.h"

// Rewrites ELF files through elfutils, and checks what it gives back. `name` is for
// errors.

namespace pack::inline formats {

enum class Strip { dwarf, dwarf_and_names };

// Unwind tables stay, and so do sections that are not debugging data, such as .build_info. A
// file that would not be loaded just as before comes back as it is.
ElfFile strip(const ElfFile& file, Strip what, const std::string& name);

// RISC-V assemblers mark code with symbols such as $xrv64i2p1, which perf 6.1 prints in place of
// the function's name. It ignores a symbol that has no name.
ElfFile without_mapping_symbols(const ElfFile& file);

// elfutils before 0.189, and so the tools that are built on it, cannot read zstd sections.
ElfFile without_zstd_sections(const ElfFile& file, const std::string& name);

}  // namespace pack::inline formats
