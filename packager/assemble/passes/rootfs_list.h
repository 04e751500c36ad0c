#pragma once

#include "assemble/manifest/manifest.h"
#include "fetch/sources.h"

namespace pack::assemble {

// Whether one of the manifest's rootfs lists puts perf into the image.
bool a_rootfs_list_names_perf(const Manifest& manifest, fetch::Sources& sources);

}  // namespace pack::assemble
