#pragma once

#include <vector>

#include "fetch/sources.h"
#include "formats/elf/elf_file.h"

namespace pack::symbols {

// The .dwp package and the .dwo files that hold the split units of `dwarf`. They are sought beside
// each of `neighbours`, the first of which is the program, and where the compiler left them. A
// stale one is an error; a missing one, a warning.
std::vector<Bytes> find_split_files(const ElfFile& dwarf,
                                    const std::vector<fetch::FoundFile>& neighbours);

}  // namespace pack::symbols
