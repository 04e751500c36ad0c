#pragma once

#include "kernel/config.h"
#include "sources/sources.h"

namespace pack {

// The config in whatever holds one: a file, plain or compressed; a kernel image or configs.ko with
// one built in; or a package, tarball or tree with any of those.
KernelConfig load_config(const Source& requested, Sources& sources);

// The file that has the config of the kernel that pack runs on.
fs::path running_kernel_config();

}  // namespace pack
