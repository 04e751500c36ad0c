#include "sources/inputs.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/shipped.h"
#include "base/text.h"

namespace pack {

Inputs::Inputs(const fs::path& project)
    : project_((current_ / project / ".").parent_path() / ""),
      normal_project_((current_ / project / ".").lexically_normal()) {}

Bytes Inputs::read(const fs::path& path) {
  std::unique_lock lock(reading_);
  if (const auto known = files_.find(path); known != files_.end()) return known->second.data;
  lock.unlock();
  struct stat status {};
  Bytes data = read_file(path, status);
  const auto stamp = S_ISREG(status.st_mode) ? std::optional(Stamp::of(status)) : std::nullopt;
  std::string name = name_of(path);
  lock.lock();
  const auto [file, is_new] = files_.try_emplace(path, File{data, stamp, status.st_nlink});
  if (!is_new) return file->second.data;
  by_name_[std::move(name)] = data;
  if (observer_) observer_(path, status, data);
  return data;
}

void Inputs::add_shipped(const std::string& name, const Bytes& data) {
  by_name_[name] = data;
}

void Inputs::add_remote(const Remote& remote) {
  if (std::ranges::find(remotes_, remote) == remotes_.end()) remotes_.push_back(remote);
}

void Inputs::require_unchanged() const {
  for (const auto& [path, file] : files_) {
    struct stat status {};
    if (!file.stamp || stat(path.c_str(), &status) != 0) continue;
    Stamp now = Stamp::of(status);
    // A new hard link moves the change time too, and `perf record` makes those to libraries.
    if (status.st_nlink != file.links) now.changed = file.stamp->changed;
    // If another file has taken its name, what we mapped is still whole.
    if (now.inode == file.stamp->inode && now != file.stamp) {
      fail("{} changed while it was being read\n  try again when nothing writes to it", path);
    }
  }
}

bool Inputs::is_in_project(const fs::path& path) const {
  return path.is_relative() || (project_ != "/" && path.native().starts_with(project_));
}

std::string Inputs::name_of(const fs::path& path) const {
  if (path.empty() || path.native().starts_with(kShippedPrefix) || !is_in_project(path)) {
    return path;
  }
  // Path arithmetic is slow, and most names need none.
  const std::string whole =
      path.is_absolute() ? path.native() : current_.native() + "/" + path.native();
  if (whole.starts_with(normal_project_) && !whole.ends_with('/') && !contains(whole, "/.") &&
      !contains(whole, "//")) {
    return whole.substr(normal_project_.size());
  }
  return (current_ / path).lexically_normal().lexically_relative(normal_project_);
}

std::set<std::string> Inputs::dependencies(const std::vector<fs::path>& outputs) const {
  std::set<std::string> paths = other_dependencies_;
  for (const std::string& directory : watched_directories_) {
    const fs::path real = fs::weakly_canonical(directory);
    const auto holds = [&](const fs::path& output) { return output.parent_path() == real; };
    if (real != "/" && std::ranges::none_of(outputs, holds)) paths.insert(directory);
  }
  for (const auto& [path, file] : files_) {
    if (file.stamp) paths.insert(current_ / path);
  }
  return paths;
}

}  // namespace pack
