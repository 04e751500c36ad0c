#pragma once

#include <optional>

#include "elf/elf_file.h"
#include "sources/sources.h"
#include "sources/sysroot.h"

namespace pack {

// Finds the separate debug file of `program`: the one named, else by its debuglink, as a .dbg or
// .debug sibling, or by build id. `found` says where the program came from, if that is known.
// One that is named or linked but does not match is an error: a wrong name is worse than none.
std::optional<ElfFile> find_debug_file(const ElfFile& program, const FoundFile& found,
                                       const std::optional<Source>& named, bool trusts_sibling,
                                       Sources& sources, Sysroot& sysroot);

}  // namespace pack
