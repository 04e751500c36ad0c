#pragma once

#include "base/text.h"
#include "elf/elf_file.h"

namespace pack {

// Why stock perf will not unwind through this file's code, each reason with the flag that cures
// it. `with_symbols` is the same file with its symbol table, where there is one.
Strings unwinding_obstacles(const ElfFile& file, const ElfFile* with_symbols);

}  // namespace pack
