#pragma once

#include <gelf.h>

#include <string>
#include <string_view>
#include <vector>

#include "formats/elf/elf_file.h"

// Gives a file more sections, or other contents for some, and moves nothing that it has.

namespace pack::inline formats {

struct Section {
  std::string name;
  GElf_Shdr header;
  // Contents to append; empty where the header points into the file already.
  std::string_view appended{};

  bool is_allocated() const { return (header.sh_flags & SHF_ALLOC) != 0; }
};

// With the null section, so that positions are section numbers. Nothing is to be appended.
std::vector<Section> section_table(const ElfFile& file);

// A 64-bit file with no segments. It fills in what `header` says of sizes and of the table.
Bytes file_of_sections(Elf64_Ehdr header, const std::vector<Section>& table);

// The first `kept` bytes of `file`, then what `table` appends, then the table. Nothing for a
// big-endian file, or one that has no section table or needs an extended one.
std::optional<ElfFile> with_section_table(const ElfFile& file, const std::vector<Section>& table,
                                          uint64_t kept = UINT64_MAX);

template <typename Struct>
std::string_view bytes_of(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace pack::inline formats
