#include "base/file_list.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <map>

#include "base/directory.h"
#include "base/error.h"
#include "base/parallel.h"

namespace pack {
namespace {

// A bundle has eight names for each program, so the work here is in the kernel's path lookups.
// Hence each directory is opened once, and is one task.
struct Folder {
  std::vector<const ListedFile*> files;
  size_t subfolders = 0;
};
using Folders = std::vector<std::pair<std::string, Folder>>;

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, slash);
}

const char* name_of(const ListedFile& file) {
  return file.path.c_str() + (file.path.rfind('/') + 1);
}

Folders folders_of(const FileList& files) {
  std::map<std::string_view, Folder> folders{{".", {}}};
  for (const ListedFile& file : files) {
    auto [folder, is_new] = folders.try_emplace(parent_of(file.path));
    folder->second.files.push_back(&file);
    while (is_new) {
      std::tie(folder, is_new) = folders.try_emplace(parent_of(folder->first));
      ++folder->second.subfolders;
    }
  }
  return {folders.begin(), folders.end()};
}

size_t count_names(const Fd& folder) {
  size_t count = 0;
  return for_each_name(folder, [&](std::string_view, bool) { ++count; }) ? count : SIZE_MAX;
}

bool is_in(const Fd& folder, const ListedFile& file) {
  std::array<char, 64 * kKiB> buffer;  // NOLINT(*-member-init): filled below
  const auto filled = [&](ssize_t size) {
    return std::string_view(buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0)));
  };
  if (!file.link.empty()) {
    return filled(readlinkat(folder.get(), name_of(file), buffer.data(), PATH_MAX)) == file.link;
  }
  const Fd old(openat(folder.get(), name_of(file), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (fstat(old.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      static_cast<uint64_t>(status.st_size) != file.data.size()) {
    return false;
  }
  for (std::string_view rest = file.data.view(); !rest.empty();) {
    const std::string_view piece = filled(read(old.get(), buffer.data(), buffer.size()));
    if (piece.empty() || !rest.starts_with(piece)) return false;
    rest.remove_prefix(piece.size());
  }
  return true;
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

void write_files(const fs::path& directory, const FileList& files, const fs::path& earlier) {
  make_directories(directory);
  const Fd root = open_file(directory, O_RDONLY | O_DIRECTORY);
  const Fd old_root = open_folder(AT_FDCWD, earlier.c_str());
  const Folders folders = folders_of(files);
  parallel_for(folders.size(), [&](size_t i) {
    const auto& [path, folder] = folders[i];
    if (mkdirat(root.get(), path.c_str(), 0777) != 0) make_directories(directory / path);
    const Fd opened = open_folder(root.get(), path.c_str());
    if (opened.get() < 0) fail_errno("open", (directory / path).native());
    const Fd old = old_root.get() < 0 ? Fd() : open_folder(old_root.get(), path.c_str());
    for (const ListedFile* file : folder.files) {
      const bool linked = old.get() >= 0 && is_in(old, *file) &&
                          linkat(old.get(), name_of(*file), opened.get(), name_of(*file), 0) == 0;
      if (!linked) write_into(opened, *file, directory.native() + "/" + file->path);
    }
  });
}

bool holds_exactly(const fs::path& directory, const FileList& files) {
  const Fd root = open_folder(AT_FDCWD, directory.c_str());
  if (root.get() < 0) return false;
  const Folders folders = folders_of(files);
  std::atomic<bool> same = true;
  parallel_for(folders.size(), [&](size_t i) {
    if (!same) return;
    const auto& [path, folder] = folders[i];
    const Fd opened = open_folder(root.get(), path.c_str());
    const auto is_there = [&](const ListedFile* file) { return is_in(opened, *file); };
    if (opened.get() < 0 || count_names(opened) != folder.files.size() + folder.subfolders ||
        !std::ranges::all_of(folder.files, is_there)) {
      same = false;
    }
  });
  return same;
}

std::vector<std::string> paths_of(const FileList& files) {
  std::vector<std::string> paths;
  for (const auto& [path, folder] : folders_of(files)) {
    if (path != ".") paths.push_back(path);
    for (const ListedFile* file : folder.files) paths.push_back(file->path);
  }
  return paths;
}

}  // namespace pack
