#pragma once

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// perf's own cache, and a bundle that an earlier pack wrote, lack the file from which perf 7 takes
// a kernel's names. The bundle may be read-only, or large. So perf gets a view of it: a directory
// with those files, and with links to the rest.

bool needs_perf_view(const Bundle& bundle, const fs::path& directory);
// `directory` is where the bundle lies, and is absolute.
void write_perf_view(const Bundle& bundle, const fs::path& directory, const fs::path& view);

}  // namespace pack::symbols
