#pragma once

#include "base/files.h"
#include "base/text.h"
#include "formats/image/tree.h"

namespace pack::inline formats {

// Writes `tree` into `directory`, which is made if need be. No symlink is ever followed, whether
// it comes from the tree or was there already, so nothing lands outside. Owners are set only by
// root, and a directory that was there keeps its mode and owner. Returns the paths of the devices
// and sockets that could not be made.
Strings extract_tree(const Tree& tree, const fs::path& directory, int64_t mtime);

// The paths at which that would replace something other than what the tree has.
Strings files_in_the_way(const Tree& tree, const fs::path& directory);

}  // namespace pack::inline formats
