#pragma once

#include <string>
#include <vector>

#include "base/arch.h"
#include "formats/image/file_system.h"

namespace pack::inline formats {

// Where packages, tarballs and build trees keep each part, best first. `*` is the release.
Strings image_places(Arch arch);
Strings config_places();
Strings debug_places();
Strings module_places();

// The real paths that a pattern with at most one wildcard name leads to.
std::vector<ImagePath> matches_of(const FileSystem& root, const std::string& pattern,
                                  EntryType type);

// Tarballs often wrap everything in one folder.
ImagePath top_of(const FileSystem& root);

}  // namespace pack::inline formats
