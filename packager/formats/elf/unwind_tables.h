#pragma once

#include "base/diagnostic.h"
#include "formats/elf/elf_file.h"

namespace pack::inline formats {

// Why stock perf will not unwind through this file's code, each reason with the flag that cures
// it. `with_symbols` is the same file with all the symbols that are known of it.
std::vector<Fault> unwinding_obstacles(const ElfFile& file, const ElfFile& with_symbols);

// Where each entry of .eh_frame starts, in order. Stripping leaves these.
std::vector<uint64_t> starts_of_unwind_entries(const ElfFile& file);

}  // namespace pack::inline formats
