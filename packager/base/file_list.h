#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace pack::inline base {

// A regular file, or a symlink if `link` is set. The path is relative, and implies its parents.
struct ListedFile {
  std::string path;
  Bytes data{};
  std::string link{};
};
using FileList = std::vector<ListedFile>;

// Writes into a new directory, on all cores.
void write_files(const fs::path& directory, const FileList& files);

// The relative paths of `top`, a name in `directory`, and of all that is under it; parents first.
std::vector<std::string> paths_at(const fs::path& directory, const std::string& top);
// The same for every name in `directory`, sorted.
std::vector<std::string> paths_under(const fs::path& directory);

}  // namespace pack::inline base
