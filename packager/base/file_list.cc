#include "base/file_list.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <set>

#include "base/directory.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/stamps.h"

namespace pack {
namespace {

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, slash);
}

const char* name_of(const ListedFile& file) {
  return file.path.c_str() + (file.path.rfind('/') + 1);
}

// A symlink cannot be changed in place, so a folder's stamp vouches for the targets too.
std::string digest_of(const Folder& folder) {
  std::string names;
  for (const ListedFile* file : folder.files) {
    names.append(name_of(*file)).append(1, '\0').append(file->link).append(1, '\0');
  }
  for (const std::string_view name : folder.subfolders) names.append(name).append(1, '/');
  return sha256(names);
}

std::optional<struct stat> status_at(const Fd& root, const std::string& path) {
  struct stat status {};
  if (fstatat(root.get(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

void admit(Stamps& stamps, const fs::path& directory, const Fd& root) {
  if (const auto status = status_at(root, ".")) stamps.admit(directory, status->st_dev);
}

bool is_vouched_for(const Fd& root, const Folder& folder, Stamps& stamps) {
  const auto holds = [&](const std::string& at, std::string_view digest) {
    const std::optional<struct stat> status = status_at(root, at);
    return status && stamps.is_known_to_hold(*status, digest);
  };
  return holds(folder.path, digest_of(folder)) &&
         std::ranges::all_of(folder.files, [&](const ListedFile* file) {
           return !file->link.empty() || holds(file->path, stamps.digest_of(file->data));
         });
}

bool has_contents(const Fd& file, std::string_view expected) {
  std::array<char, 64 * kKiB> buffer;  // NOLINT(*-member-init): filled by read
  while (!expected.empty()) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size <= 0 || !expected.starts_with({buffer.data(), static_cast<size_t>(size)}))
      return false;
    expected.remove_prefix(static_cast<size_t>(size));
  }
  return true;
}

enum class Found { same, other_contents, clash };

Found compare(const Fd& folder, const ListedFile& file, Stamps* stamps) {
  if (!file.link.empty()) {
    std::array<char, PATH_MAX> target;  // NOLINT(*-member-init): filled by readlinkat
    const ssize_t size = readlinkat(folder.get(), name_of(file), target.data(), target.size());
    const bool same =
        size > 0 && file.link == std::string_view(target.data(), static_cast<size_t>(size));
    return same ? Found::same : Found::clash;
  }
  const Fd old(openat(folder.get(), name_of(file), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (fstat(old.get(), &status) != 0 || !S_ISREG(status.st_mode)) return Found::clash;
  const bool same = static_cast<uint64_t>(status.st_size) == file.data.size() &&
                    has_contents(old, file.data.view());
  if (same && stamps != nullptr) stamps->note_read(status, stamps->digest_of(file.data));
  return same ? Found::same : Found::other_contents;
}

// Returns false on a clash.
bool compare_folder(const Fd& root, const Folder& folder, Stamps* stamps, ListChanges& changes) {
  if (stamps != nullptr && is_vouched_for(root, folder, *stamps)) return true;
  const std::string& path = folder.path;
  const Fd opened = open_folder(root.get(), path.c_str());
  if (opened.get() < 0 && errno != ENOENT) return false;
  if (opened.get() < 0) changes.missing_folders.push_back(path);
  const std::optional<struct stat> status = status_at(opened, ".");
  std::set<std::string, std::less<>> names;
  const auto collect = [&](std::string_view name, bool /*is_folder*/) { names.emplace(name); };
  if (opened.get() >= 0 && !for_each_name(opened, collect)) return false;

  const size_t name_count = names.size();
  for (const std::string_view name : folder.subfolders) names.erase(std::string(name));
  for (const ListedFile* file : folder.files) {
    const bool is_there = names.erase(name_of(*file)) > 0;
    const Found found = is_there ? compare(opened, *file, stamps) : Found::other_contents;
    if (found == Found::clash) return false;
    if (found == Found::same) continue;
    (file->link.empty() ? changes.files : changes.missing_links).push_back(*file);
  }
  for (const std::string& name : names) {
    changes.surplus.push_back(path == "." ? name : path + "/" + name);
  }
  const bool has_just_ours =
      names.empty() && name_count == folder.files.size() + folder.subfolders.size();
  if (stamps != nullptr && status && has_just_ours) stamps->note_read(*status, digest_of(folder));
  return true;
}

template <typename Item>
void append(std::vector<Item>& to, const std::vector<Item>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

void write_into(const Fd& folder, const ListedFile& file, const std::string& shown) {
  const auto create = [&] {
    return file.link.empty()
               ? openat(folder.get(), name_of(file), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
               : symlinkat(file.link.c_str(), folder.get(), name_of(file));
  };
  int result = create();
  if (result < 0 && errno == EEXIST && unlinkat(folder.get(), name_of(file), 0) == 0) {
    result = create();
  }
  if (result < 0) fail_errno("create", shown);
  if (!file.link.empty()) return;
  const Fd made(result);
  file.data.stream([&](std::string_view piece) { write_all(made.get(), piece, shown); });
}

}  // namespace

Folders folders_of(const FileList& files) {
  std::map<std::string_view, Folder> by_path{{".", {}}};
  for (const ListedFile& file : files) {
    auto [folder, is_new] = by_path.try_emplace(parent_of(file.path));
    folder->second.files.push_back(&file);
    while (is_new) {
      const std::string_view child = folder->first;
      std::tie(folder, is_new) = by_path.try_emplace(parent_of(child));
      folder->second.subfolders.push_back(child.substr(child.rfind('/') + 1));
    }
  }
  Folders folders;
  for (auto& [path, folder] : by_path) folders.emplace_back(std::move(folder)).path = path;
  return folders;
}

void write_files(const fs::path& directory, const Folders& folders) {
  make_directories(directory);
  const Fd root = open_file(directory, O_RDONLY | O_DIRECTORY);
  parallel_for(folders.size(), [&](size_t i) {
    const std::string& path = folders[i].path;
    if (mkdirat(root.get(), path.c_str(), 0777) != 0) make_directories(directory / path);
    const Fd opened = open_folder(root.get(), path.c_str());
    if (opened.get() < 0) fail_errno("open", (directory / path).native());
    for (const ListedFile* file : folders[i].files) {
      write_into(opened, *file, directory.native() + "/" + file->path);
    }
  });
}

void stamp_files(const fs::path& directory, const Folders& folders, Stamps& stamps) {
  const Fd root = open_file(directory, O_RDONLY | O_DIRECTORY);
  admit(stamps, directory, root);
  const auto note = [&](const std::string& path, std::string_view digest) {
    if (const auto status = status_at(root, path)) stamps.note_written(*status, digest);
  };
  for (const Folder& folder : folders) {
    note(folder.path, digest_of(folder));
    for (const ListedFile* file : folder.files) {
      if (file->link.empty()) note(file->path, stamps.digest_of(file->data));
    }
  }
}

std::optional<ListChanges> changes_for(const fs::path& directory, const Folders& folders,
                                       Stamps* stamps) {
  const Fd root = open_folder(AT_FDCWD, directory.c_str());
  if (root.get() < 0) return std::nullopt;
  if (stamps != nullptr) admit(*stamps, directory, root);
  std::vector<std::optional<ListChanges>> found(folders.size(), ListChanges());
  parallel_for(folders.size(), [&](size_t i) {
    if (!compare_folder(root, folders[i], stamps, *found[i])) found[i].reset();
  });
  ListChanges all;
  for (const std::optional<ListChanges>& changes : found) {
    if (!changes) return std::nullopt;
    append(all.files, changes->files);
    append(all.missing_links, changes->missing_links);
    append(all.missing_folders, changes->missing_folders);
    for (const std::string& path : changes->surplus) {
      walk_files(directory, path, [&](const std::string& at, bool) { all.surplus.push_back(at); });
    }
  }
  return all;
}

void walk_files(const fs::path& base, const std::string& path,
                const std::function<void(const std::string&, bool)>& visit) {
  const std::function<void(const std::string&, bool)> step = [&](const std::string& at,
                                                                 bool is_folder) {
    visit(at, is_folder);
    if (!is_folder) return;
    const std::string full = base.native() + "/" + at;
    const auto descend = [&](std::string_view name, bool is_subfolder) {
      step(fmt::format("{}/{}", at, name), is_subfolder);
    };
    if (!for_each_name(open_folder(AT_FDCWD, full.c_str()), descend)) {
      fail("cannot list {}\n  make it readable, or move it away", full);
    }
  };
  step(path, is_dir(base / path) && !fs::is_symlink(base / path));
}

}  // namespace pack
