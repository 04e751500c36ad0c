#include "formats/archive/extract.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <map>
#include <ranges>
#include <set>

#include "base/log.h"

namespace pack::inline formats {
namespace {

class Extractor {
 public:
  Extractor(const fs::path& directory, int64_t mtime)
      : directory_(directory), root_(open_file(directory, O_PATH | O_DIRECTORY)), mtime_(mtime) {}

  // Returns false for a special file that this user may not make.
  bool create(const ImagePath& path, const Entry& entry) {
    const Fd parent = open_directory(path.parent());
    const std::string name = path.name();
    if (clear_the_way(parent.get(), path, entry)) return true;
    if (entry.is_dir()) {
      check(mkdirat(parent.get(), name.c_str(), S_IRWXU), path);
    } else if (entry.is_symlink()) {
      // Only the kernel's own unpacker can make a link with no target.
      if (entry.target.empty()) return false;
      check(symlinkat(entry.target.c_str(), parent.get(), name.c_str()), path);
    } else if (entry.is_file()) {
      create_file(parent.get(), path, entry);
    } else if (mknodat(parent.get(), name.c_str(), format_bits(entry.type),
                       makedev(entry.major, entry.minor)) != 0) {
      if (errno == EPERM) return false;
      check(-1, path);
    }
    if (!entry.is_dir()) set_attributes(path, entry);
    return true;
  }

  void set_attributes(const ImagePath& path, const Entry& entry) const {
    const Fd parent = open_directory(path.parent());
    const std::string name = path.name();
    if (const auto old = old_modes_.find(path); old != old_modes_.end()) {
      if ((old->second & S_IRWXU) != S_IRWXU) fchmodat(parent.get(), name.c_str(), old->second, 0);
      return;
    }
    const bool owned = geteuid() == 0 && fchownat(parent.get(), name.c_str(), entry.uid, entry.gid,
                                                  AT_SYMLINK_NOFOLLOW) == 0;
    // A setuid bit must not pass to whoever happens to extract the file.
    const mode_t mode = owned || entry.is_dir() ? entry.mode : entry.mode & ~06000U;
    if (!entry.is_symlink()) check(fchmodat(parent.get(), name.c_str(), mode, 0), path);
    set_extended_attributes(path, entry);
    const FileTime time = entry.modified.value_or(FileTime{mtime_});
    const timespec stamp{time.seconds, time.nanoseconds};
    const std::array times{stamp, stamp};
    utimensat(parent.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }

 private:
  std::string shown(const ImagePath& path) const { return directory_ / path.relative(); }

  // Labels and access lists would be taken for the host's own.
  void set_extended_attributes(const ImagePath& path, const Entry& entry) const {
    if (!entry.is_file() && !entry.is_dir()) return;
    for (const auto& [name, value] : entry.extended_attributes.value_or(ExtendedAttributes())) {
      const bool is_own = name == kFileCapabilities || name.starts_with("user.");
      if (is_own &&
          lsetxattr(shown(path).c_str(), name.c_str(), value.data(), value.size(), 0) == 0)
        continue;
      warn("left-out",
           "{} does not get its attribute {}: {}\n  a tarball or an ext4 image keeps it",
           path.str(), name, is_own ? std::strerror(errno) : "the host would take it for its own");
    }
  }

  int check(int status, const ImagePath& path) const {
    if (status < 0) fail_errno("create", shown(path));
    return status;
  }

  Fd open_directory(const ImagePath& path) const {
    constexpr int kFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    Fd current(check(openat(root_.get(), ".", kFlags), path));
    for (const std::string_view name : split(path.str(), '/')) {
      if (name.empty()) continue;
      current = Fd(check(openat(current.get(), std::string(name).c_str(), kFlags), path));
    }
    return current;
  }

  // Returns true if the wanted directory is there already.
  bool clear_the_way(int parent, const ImagePath& path, const Entry& entry) {
    const std::string name = path.name();
    struct stat status {};
    if (fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    const bool is_directory = S_ISDIR(status.st_mode);
    if (is_directory && entry.is_dir()) {
      const mode_t mode = old_modes_[path] = status.st_mode & 07777;
      if ((mode & S_IRWXU) != S_IRWXU) fchmodat(parent, name.c_str(), mode | S_IRWXU, 0);
      return true;
    }
    check(unlinkat(parent, name.c_str(), is_directory ? AT_REMOVEDIR : 0), path);
    return false;
  }

  void create_file(int parent, const ImagePath& path, const Entry& entry) {
    const std::string name = path.name();
    if (entry.link_group != 0) {
      const auto [first, is_new] = first_names_.try_emplace(entry.link_group, path);
      if (!is_new) {
        const Fd first_parent = open_directory(first->second.parent());
        check(linkat(first_parent.get(), first->second.name().c_str(), parent, name.c_str(), 0),
              path);
        return;
      }
    }
    const Fd file(
        check(openat(parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), path));
    entry.data.stream([&](std::string_view piece) { write_all(file.get(), piece, shown(path)); });
    if (entry.unread_size > 0) check(ftruncate(file.get(), static_cast<off_t>(entry.size())), path);
  }

  fs::path directory_;
  Fd root_;
  int64_t mtime_;
  std::map<uint64_t, ImagePath> first_names_;
  // Of the directories that were there.
  std::map<ImagePath, mode_t> old_modes_;
};

bool is_same(const Entry& entry, const fs::path& file, const struct stat& status) {
  if (type_of_mode(status.st_mode) != entry.type) return false;
  if (entry.is_symlink()) return fs::read_symlink(file) == entry.target;
  return !entry.is_file() || (((status.st_mode ^ entry.mode) & 0777) == 0 &&
                              access(file.c_str(), R_OK) == 0 && read_file(file) == entry.data);
}

}  // namespace

Strings files_in_the_way(const Tree& tree, const fs::path& directory) {
  Strings paths;
  std::set<ImagePath> folders{ImagePath()};
  for (const auto& [path, entry] : tree) {
    const fs::path file = directory / path.relative();
    struct stat status {};
    if (!folders.contains(path.parent()) || lstat(file.c_str(), &status) != 0) continue;
    if (S_ISDIR(status.st_mode)) folders.insert(path);
    if (!is_same(entry, file, status)) paths.push_back(file);
  }
  return paths;
}

Strings extract_tree(const Tree& tree, const fs::path& directory, int64_t mtime) {
  make_directories(directory);
  Extractor extractor(directory, mtime);
  Strings skipped;
  for (const auto& [path, entry] : tree) {
    if (!extractor.create(path, entry)) skipped.push_back(path.str());
  }
  // Deepest first, since a directory may end up closed even to its owner.
  for (const auto& [path, entry] : std::ranges::reverse_view(tree)) {
    if (entry.is_dir()) extractor.set_attributes(path, entry);
  }
  return skipped;
}

}  // namespace pack::inline formats
