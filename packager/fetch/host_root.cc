#include "fetch/host_root.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/parallel.h"
#include "formats/disk/host_directory.h"
#include "formats/image/bytecode.h"

namespace pack::fetch {
namespace {

std::string link_target(const fs::path& path) {
  std::error_code ignored;
  return fs::read_symlink(path, ignored);
}

// Others, such as SELinux labels and ACLs, describe the host. So do the notes that browsers, file
// managers and container tools leave.
bool belongs_to_the_file(std::string_view name) {
  const auto is_under = [&](const char* prefix) { return name.starts_with(prefix); };
  constexpr std::array kNotes{
      "user.xdg.",     "user.com.",           "user.baloo.",      "user.DOSATTRIB",
      "user.overlay.", "user.fuseoverlayfs.", "user.containers.", "user.rootlesscontainers"};
  return name == kFileCapabilities || (is_under("user.") && std::ranges::none_of(kNotes, is_under));
}

// What gives a user's rights must not come to give root's. Whoever builds is nobody in the guest.
void keep_from_giving_root(Entry& entry, const struct stat& status, const fs::path& file) {
  const uint32_t builders = (status.st_uid == geteuid() && status.st_uid != 0 ? S_ISUID : 0) |
                            (status.st_gid == getegid() && status.st_gid != 0 ? S_ISGID : 0);
  if ((entry.mode & builders) != 0) {
    warn("setuid-dropped",
         "{} is setuid or setgid to you, and loses that since root will own it\n  if it should "
         "give root's rights, give it an entry with a `mode`",
         file.native());
    entry.mode &= ~builders;
  }
  if ((entry.mode & S_ISUID) != 0) entry.uid = status.st_uid;
  if ((entry.mode & S_ISGID) != 0) entry.gid = status.st_gid;
}

}  // namespace

fs::path HostRoot::host_path(const ImagePath& path) const {
  const fs::path joined = path.is_root() ? root_ : root_ / path.relative();
  return relative_names_ ? joined.lexically_relative(fs::current_path()) : joined;
}

std::optional<FileSystem::Node> HostRoot::node_at(const ImagePath& path) const {
  if (path.is_root()) return Node{EntryType::dir, ""};
  const fs::path file = root_ / path.relative();
  struct stat status {};
  const bool exists = lstat(file.c_str(), &status) == 0;
  if (!exists || S_ISLNK(status.st_mode)) inputs_.watch_name(file);
  if (!exists) return std::nullopt;
  const EntryType type = type_of_mode(status.st_mode).value_or(EntryType::file);
  return Node{type, type == EntryType::symlink ? link_target(file) : ""};
}

void HostRoot::hide(const std::vector<fs::path>& paths) {
  canonical_root_ = fs::weakly_canonical(fs::absolute(root_));
  std::ranges::copy_if(paths, std::back_inserter(hidden_), [&](const fs::path& path) {
    return path.native().starts_with(canonical_root_.native());
  });
}

bool HostRoot::is_hidden(const fs::path& canonical) const {
  return std::ranges::any_of(hidden_, [&](const fs::path& hidden) {
    if (hidden == canonical) return true;
    return hidden.native().starts_with(canonical.native() + "/") &&
           std::ranges::all_of(list_directory(canonical), [&](const std::string& name) {
             return is_hidden(canonical / name);
           });
  });
}

Strings HostRoot::names_in(const ImagePath& directory) const {
  const fs::path path = host_path(directory);
  inputs_.depend_on(path);
  Strings names = list_directory(path);
  if (hidden_.empty()) return names;
  const fs::path canonical = canonical_root_ / directory.relative();
  std::erase_if(names, [&](const std::string& name) { return is_hidden(canonical / name); });
  return names;
}

Entry HostRoot::load(const ImagePath& path) const {
  if (path.is_root()) return Entry::dir();
  const fs::path file = host_path(path);
  struct stat status {};
  Entry entry = describe_host_file(file, status);
  entry.uid = entry.gid = 0;
  if ((entry.mode & S_IWOTH) == 0) entry.mode &= ~uint32_t{S_IWGRP};
  std::erase_if(*entry.extended_attributes,
                [](const auto& attribute) { return !belongs_to_the_file(attribute.first); });
  if (!has_bytecode_of_time(*this, path, *entry.modified)) entry.modified.reset();
  if (!entry.is_file()) return entry;
  keep_from_giving_root(entry, status, file);
  entry.data = inputs_.read(file);
  if (status.st_nlink > 1) {
    const std::scoped_lock lock(link_groups_mutex_);
    entry.link_group =
        link_groups_.try_emplace({status.st_dev, status.st_ino}, new_link_group()).first->second;
  }
  return entry;
}

Tree read_all(const FileSystem& root, const ImagePath& directory) {
  Tree tree;
  for (std::vector<ImagePath> folders{ImagePath()}; !folders.empty();) {
    std::vector<ImagePath> paths;
    for (const ImagePath& folder : std::exchange(folders, {})) {
      for (const std::string& name : root.names_in(directory / folder.str())) {
        paths.push_back(folder / name);
      }
    }
    if (tree.size() + paths.size() > ReadLimits().entries) {
      fail("past-limit", "it has over {} entries, which is the most that an image can have",
           ReadLimits().entries);
    }
    std::vector<Entry> entries(paths.size());
    parallel_for(paths.size(),
                 [&](size_t i) { entries[i] = root.load(directory / paths[i].str()); });
    for (size_t i = 0; i < paths.size(); ++i) {
      if (entries[i].is_dir()) folders.push_back(paths[i]);
      tree.set(paths[i], std::move(entries[i]));
    }
  }
  return tree;
}

}  // namespace pack::fetch
