#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace pack {

// A regular file, or a symlink if `link` is set. The path is relative, and implies its parents.
struct ListedFile {
  std::string path;
  Bytes data{};
  std::string link{};
};
using FileList = std::vector<ListedFile>;

// Writes the list under `directory`, on all cores. What is there under a listed name is replaced.
// A file that `earlier` has under the same path, with the same contents, is linked and not copied.
void write_files(const fs::path& directory, const FileList& files, const fs::path& earlier = {});

// Whether `directory` holds just this: the same names, link targets and bytes, and nothing else.
bool holds_exactly(const fs::path& directory, const FileList& files);

// Those of the files, and of the directories that they imply.
std::vector<std::string> paths_of(const FileList& files);

}  // namespace pack
