#pragma once

#include "formats/kernel/kernel.h"
#include "symbols/find/debug_file.h"

namespace pack::symbols {

// All that a vmlinux, a debug file of one, or a kernel image says of itself.
Kernel kernel_in(const Bytes& file, const std::string& name);

// The kernel and its vDSO. At `Holds::names` the vmlinux is left out. A kernel with no build id
// gives nothing. Otherwise the kernel comes last, even with no names: its item then keeps perf from
// using those of another kernel. What they lack for that level is sought in `places`.
Items kernel_items(Kernel kernel, Holds level, const DebugPlaces& places);

// The debug files of the modules in the kernel's debug package, by module name.
std::map<std::string, ImagePath> module_debug_files(const Kernel& kernel);

}  // namespace pack::symbols
