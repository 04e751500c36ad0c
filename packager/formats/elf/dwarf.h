#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/elf/elf_file.h"

struct Dwarf;

// libdw 0.188 cannot read zstd sections, modules or packages of split units; it unpacks zlib
// sections in place, which a read-only mapping forbids; and it takes any file that lies at the path
// of a dwz link. So it is shown a plain file that has just the sections that we chose.

namespace pack::inline formats {

// By full name: ".debug_info".
using DwarfSections = std::map<std::string, Bytes>;

// Those of `names` that the file has, unpacked and relocated. Fails if one is damaged.
DwarfSections dwarf_sections(const ElfFile& file, const Strings& names);
// An ELF file for the same machine as `like` that holds only `sections`.
Bytes dwarf_only_file(const ElfFile& like, const DwarfSections& sections);
// The file itself, if libdw can read it as it is; else a copy of its sections with these names.
Bytes readable_dwarf(const ElfFile& file, const Strings& names);

// What it takes to get from an address to functions and lines.
Strings sections_for_names(std::string_view suffix = "");

// For one thread. Null if libdw finds no DWARF in it.
std::shared_ptr<Dwarf> open_dwarf(const Bytes& readable);

}  // namespace pack::inline formats
