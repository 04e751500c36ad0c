#pragma once

#include "base/files.h"
#include "formats/kernel/kernel.h"

namespace pack::assemble {

// To boot a root filesystem, the kernel may need modules before it can read any from it. So those
// for a virtio disk, a network card and that filesystem go beside the image.
void write_spare_modules(const Kernel& kernel, bool is_squashfs, const fs::path& folder);

}  // namespace pack::assemble
