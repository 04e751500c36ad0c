#pragma once

#include "sources/sources.h"

namespace pack {

// Whether one of the manifest's rootfs lists puts perf into the image.
bool a_rootfs_list_names_perf(const Manifest& manifest, Sources& sources);

}  // namespace pack
