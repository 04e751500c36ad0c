#include "base/file_list.h"

#include <fcntl.h>

#include <algorithm>

#include "base/directory.h"
#include "base/error.h"

namespace pack::inline base {
namespace {

void add_paths(const fs::path& directory, const std::string& folder,
               std::vector<std::string>& paths) {
  const std::string whole = directory.native() + "/" + folder;
  const auto add = [&](std::string_view name, bool is_folder) {
    const std::string path = fmt::format("{}/{}", folder, name);
    paths.push_back(path);
    if (is_folder) add_paths(directory, path, paths);
  };
  if (!for_each_name(open_folder(AT_FDCWD, whole.c_str()), add)) {
    fail("io-error", "cannot list {}\n  make it readable, or move it away", whole);
  }
}

}  // namespace

bool ListedFile::is_at(const fs::path& place) const {
  std::error_code absent;
  if (!link.empty()) return fs::read_symlink(place, absent).native() == link;
  return fs::is_regular_file(fs::symlink_status(place, absent)) && read_file(place) == data;
}

void ListedFile::write_to(const fs::path& place) const {
  link.empty() ? write_file(place, data) : make_symlink(place, link);
}

std::vector<std::string> paths_at(const fs::path& directory, const std::string& top) {
  std::vector<std::string> paths{top};
  if (fs::is_directory(fs::symlink_status(directory / top))) add_paths(directory, top, paths);
  return paths;
}

std::vector<std::string> paths_under(const fs::path& directory) {
  std::vector<std::string> paths;
  for (const std::string& top : list_directory(directory)) {
    std::ranges::move(paths_at(directory, top), std::back_inserter(paths));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace pack::inline base
