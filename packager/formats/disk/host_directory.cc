#include "formats/disk/host_directory.h"

#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "base/log.h"
#include "base/parallel.h"
#include "formats/disk/collector.h"

namespace pack::inline formats {
namespace {

// `read` gives the size when it has no room, as both calls for attributes do.
template <typename Read>
std::string read_sized(const fs::path& file, Read read) {
  ssize_t size = read(nullptr, 0);
  std::string text(static_cast<size_t>(std::max<ssize_t>(size, 0)), '\0');
  if (size > 0) size = read(text.data(), text.size());
  if (size < 0 && errno != ENOTSUP && errno != ENOSYS)
    fail_errno("read the attributes of", file.native());
  return text.substr(0, static_cast<size_t>(size));
}

ExtendedAttributes extended_attributes_of(const fs::path& file) {
  const std::string names =
      read_sized(file, [&](char* out, size_t room) { return llistxattr(file.c_str(), out, room); });
  ExtendedAttributes attributes;
  for (const std::string_view listed : split(names, '\0')) {
    if (listed.empty()) continue;
    const std::string name(listed);
    attributes[name] = read_sized(file, [&](char* out, size_t room) {
      return lgetxattr(file.c_str(), name.c_str(), out, room);
    });
  }
  return attributes;
}

}  // namespace

Entry describe_host_file(const fs::path& file, struct stat& status) {
  if (lstat(file.c_str(), &status) != 0) fail_errno("read", file.native());
  Entry entry{.type = type_of_mode(status.st_mode).value_or(EntryType::file),
              .mode = status.st_mode & 07777,
              .uid = status.st_uid,
              .gid = status.st_gid,
              .extended_attributes = extended_attributes_of(file),
              .modified = {{status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)}}};
  if (entry.is_symlink()) entry.target = fs::read_symlink(file);
  if (entry.is_device()) {
    entry.major = major(status.st_rdev);
    entry.minor = minor(status.st_rdev);
  }
  return entry;
}

Initrd read_directory(const fs::path& directory, const ReadHostFile& read, const KeepData& keep,
                      const ReadLimits& limits) {
  Collector collector(directory, keep_none, limits);
  struct stat status {};
  collector.add(ImagePath(), 0, describe_host_file(directory / ".", status));
  const dev_t device = status.st_dev;
  // Within an overlay, files of two layers can have one inode number.
  std::map<std::pair<dev_t, ino_t>, uint64_t> inodes;
  for (std::vector<ImagePath> folders(1); !folders.empty();) {
    const ImagePath folder = std::move(folders.back());
    folders.pop_back();
    for (const std::string& name : list_directory(directory / folder.relative())) {
      const ImagePath path = collector.path_of(folder, name);
      Entry entry = describe_host_file(directory / path.relative(), status);
      if (entry.is_dir() && status.st_dev == device) folders.push_back(path);
      if (entry.is_dir() && status.st_dev != device) {
        warn("left-out", "another filesystem is mounted at {}, and its files are left out",
             (directory / path.relative()).native());
      }
      const uint64_t inode =
          inodes.try_emplace({status.st_dev, status.st_ino}, inodes.size() + 1).first->second;
      if (!entry.is_dir() && collector.add_link(path, inode)) continue;
      const uint64_t size = entry.is_file() ? static_cast<uint64_t>(status.st_size) : 0;
      collector.add_unread(path, inode, std::move(entry), size, nullptr);
    }
  }

  Initrd found = std::move(collector).finish();
  std::vector<const ImagePath*> wanted;
  for (const auto& [path, member] : found.data_members) {
    if (keep(member)) wanted.push_back(&path);
  }
  parallel_for(wanted.size(), [&](size_t i) {
    Entry& entry = *found.tree.find(*wanted[i]);
    entry.data = read(directory / wanted[i]->relative());
    entry.unread_size = 0;
  });
  return found;
}

}  // namespace pack::inline formats
