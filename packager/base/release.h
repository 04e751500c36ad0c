#pragma once

#include <optional>

#include "base/files.h"

namespace pack::inline base {

// A file that a release brings along, under lib/pack beside the bin that pack is in: `ARCH/perf`,
// `ARCH/PACKAGE.deb`, or in the tarball, `host/PROGRAM`. A build from source has none.
std::optional<fs::path> release_file(const fs::path& relative);

}  // namespace pack::inline base
