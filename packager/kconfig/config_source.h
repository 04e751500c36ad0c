#pragma once

#include "fetch/sources.h"
#include "formats/kernel/config.h"

namespace pack::kconfig {

// The config in whatever holds one: a file, plain or compressed; a kernel image or configs.ko with
// one built in; or a package, tarball or tree with any of those.
KernelConfig load_config(const fetch::Source& requested, fetch::Sources& sources);

// The file that has the config of the kernel that pack runs on.
fs::path running_kernel_config();

}  // namespace pack::kconfig
