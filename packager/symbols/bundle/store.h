#pragma once

#include <cstdint>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

struct Stored {
  // Where it went: for a build directory, its symbols/.
  fs::path path;
  size_t added = 0;
  size_t improved = 0;
  size_t unchanged = 0;
  // Each of the keys, as the bundle now has it.
  Items items{};
};

// Whether `path` is an exported bundle, or is named like one that is to be made.
bool is_export(const fs::path& path);

// The folder to change in order to change the bundle at `path`. Fails for a directory that holds
// other things.
fs::path folder_to_change(const fs::path& path);

// Adds to the bundle at `path`, a directory or a .tar.zst, which is made if need be. If any item
// conflicts with it, nothing changes. `time` is for a .tar.zst.
Stored store(const fs::path& path, const Items& items, int64_t time);
// The same for any directory, such as perf's cache.
Stored store_in_directory(const fs::path& directory, const Items& items);

}  // namespace pack::symbols
