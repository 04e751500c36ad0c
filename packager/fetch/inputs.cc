#include "fetch/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/shipped.h"

namespace pack::fetch {
namespace {

bool was_written_to(const struct stat& before, const struct stat& now) {
  // If another file has taken its name, what we mapped is still whole.
  if (!S_ISREG(before.st_mode) || now.st_ino != before.st_ino) return false;
  const auto differ = [](const timespec& a, const timespec& b) {
    return a.tv_sec != b.tv_sec || a.tv_nsec != b.tv_nsec;
  };
  // A new hard link moves the change time too, and `perf record` makes those to libraries.
  return now.st_size != before.st_size || differ(now.st_mtim, before.st_mtim) ||
         (now.st_nlink == before.st_nlink && differ(now.st_ctim, before.st_ctim));
}

}  // namespace

Inputs::Inputs(const fs::path& project)
    : project_((current_ / project / ".").parent_path() / ""),
      normal_project_((current_ / project / ".").lexically_normal()) {}

Bytes Inputs::read(const fs::path& path) {
  std::unique_lock lock(reading_);
  if (const auto known = files_.find(path); known != files_.end()) return known->second.data;
  lock.unlock();
  struct stat status {};
  Bytes data = read_file(path, status);
  std::string name = name_of(path);
  lock.lock();
  const auto [file, is_new] = files_.try_emplace(path, File{data, status});
  if (!is_new) return file->second.data;
  by_name_[std::move(name)] = data;
  return data;
}

void Inputs::add_remote(const Remote& remote) {
  if (std::ranges::find(remotes_, remote) == remotes_.end()) remotes_.push_back(remote);
}

void Inputs::require_unchanged() const {
  for (const auto& [path, file] : files_) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 && was_written_to(file.status, status)) {
      fail("input-changed",
           "{} changed while it was being read\n  try again when nothing writes to it", path);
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
  return (current_ / path).lexically_normal().lexically_relative(normal_project_);
}

std::vector<fs::path> Inputs::paths() const {
  std::vector<fs::path> found;
  for (const auto& [path, file] : files_) {
    if (S_ISREG(file.status.st_mode)) found.push_back(current_ / path);
  }
  return found;
}

std::set<std::string> Inputs::dependencies(const std::vector<fs::path>& outputs) const {
  std::set<std::string> paths = other_dependencies_;
  for (const std::string& directory : watched_directories_) {
    const fs::path real = fs::weakly_canonical(directory);
    const auto holds = [&](const fs::path& output) { return output.parent_path() == real; };
    if (real != "/" && std::ranges::none_of(outputs, holds)) paths.insert(directory);
  }
  for (const fs::path& path : this->paths()) paths.insert(path);
  return paths;
}

}  // namespace pack::fetch
