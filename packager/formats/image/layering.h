#pragma once

#include "formats/image/tree.h"

// Layering is what a manifest means: parents are made, a path through a symlink follows it, and a
// later entry replaces an earlier one without touching that one's other hard links.

namespace pack::inline formats {

// Makes `path`, which may have `..` in it, lead to a directory. Returns that one's real path.
ImagePath ensure_directory(Tree& tree, std::string_view path, const Origin& origin);

// Returns where the entry landed. Two cases keep what is there:
//  - a directory laid over a symlink to a directory follows the link;
//  - a symlink laid over a directory moves the directory's contents to the link's target.
ImagePath lay(Tree& tree, const ImagePath& path, Entry entry);

// Lays all of `layer` under `directory`. Entries with no origin of their own get `origin`.
void lay_tree(Tree& tree, const ImagePath& directory, const Tree& layer, const Origin& origin);

// Removes what matches `pattern`, and returns the number of matches.
size_t remove_matching(Tree& tree, const ImagePath& pattern);

}  // namespace pack::inline formats
