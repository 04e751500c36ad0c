#pragma once

#include "base/files.h"
#include "base/text.h"
#include "formats/image/tree.h"

namespace pack::inline formats {

// Writes `tree` into `directory`, which is made if need be. No symlink is ever followed, whether
// it comes from the tree or was there already, so nothing lands outside. Owners are set only by
// root. Returns the paths of the devices and sockets that could not be made.
Strings extract_tree(const Tree& tree, const fs::path& directory, int64_t mtime);

}  // namespace pack::inline formats
