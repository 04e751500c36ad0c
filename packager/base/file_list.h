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

  bool is_at(const fs::path& place) const;
  void write_to(const fs::path& place) const;
  bool operator==(const ListedFile&) const = default;
};
using FileList = std::vector<ListedFile>;

// The relative paths of `top`, a name in `directory`, and of all that is under it; parents first.
std::vector<std::string> paths_at(const fs::path& directory, const std::string& top);
// The same for every name in `directory`, sorted.
std::vector<std::string> paths_under(const fs::path& directory);

}  // namespace pack::inline base
