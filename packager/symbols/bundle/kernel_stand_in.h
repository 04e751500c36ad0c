#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"

namespace pack::symbols {

// An ELF file that perf takes for the vmlinux with this build id: it has the names of `kallsyms`,
// and no code. perf 7 reads no kallsyms from a bundle, and without such a file it names any kernel
// from the list of the one that it runs on. With no names, the file only prevents that.
Bytes kernel_stand_in(const std::string& build_id, std::string_view kallsyms);

}  // namespace pack::symbols
