#pragma once

#include <cstdint>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {

// The address of each of `sections()`. A kernel module has none of its own, so its code gets the
// offsets at which the kernel loads it. Where those depend on the kernel, it gets addresses that no
// loaded module reaches.
std::vector<uint64_t> section_addresses(const ElfFile& file);

}  // namespace pack::inline formats
