#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace pack::tools {

// The static libelf and libdw of Debian 13 call six functions that they do not have, so nothing
// links with them. If that is so here, this compiles the six in `folder`, and gives the object file
// to link with. `link_flags` lead `compiler` to the libraries.
std::optional<fs::path> fill_elfutils_gap(const std::string& compiler,
                                          const std::string& link_flags, const fs::path& folder);

}  // namespace pack::tools
