#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "formats/image/tree.h"

namespace pack::inline formats {

// One member of a newc archive, as its header has it.
struct Member {
  std::string name;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t links = 1;
  // The inode and device numbers, which together tell hard links apart.
  std::tuple<uint32_t, uint32_t, uint32_t> identity{};
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t size = 0;
  std::string target{};
  uint32_t modified = 0;
};

// A tree that an archive is unpacked over.
struct Underneath {
  enum class Use {
    // Only its directories, and its links to them, are there. They count as built in, and give way
    // to a symlink. The result is the archive's own tree, for layering.
    directories,
    // All of it is there, as if the archive had been appended to it. The result is the merged tree,
    // in which the entries that the archive named have no origin.
    everything,
  };
  const Tree* tree = nullptr;
  Use use = Use::directories;
};

// Replay is what the kernel does with an archive (init/initramfs.c), mistakes included.
// Members are numbered by the caller, who fills in their data later.
class Replay {
 public:
  // Starts with the kernel's default built-in archive: /dev, /dev/console and /root.
  explicit Replay(unsigned link_depth = kKernelLinkDepth, Underneath underneath = {});

  // Why a member did not come out as it says.
  struct Obstacle {
    std::string cause;
    // A directory on its way does not exist.
    bool is_orphan = false;
  };
  std::optional<Obstacle> apply(const Member& member, size_t number);
  // At a trailer the kernel forgets the hard links that it has seen.
  void end_archive() { first_names_.clear(); }

  struct Result {
    Tree tree;
    // For each regular file that is not empty, the member whose data it holds.
    std::map<ImagePath, size_t> data_members;
  };
  Result finish() &&;

 private:
  // What all the names of one file share. While replaying, `link_group` indexes `inodes_`.
  struct Inode {
    uint32_t mode = 0;
    uint32_t uid = 0;
    uint32_t gid = 0;
    std::optional<FileTime> modified{};
    uint32_t names = 1;
    std::optional<size_t> data_member{};
    // A member has written to it, so what it held underneath is gone.
    bool is_written = false;
  };
  enum class Linked { no, yes, failed };

  void borrow_directories(const Tree& underneath);
  void start_from(const Tree& underneath);
  bool holds_only_borrowed(const ImagePath& directory) const;
  Walk locate(const std::string& name, bool follow_last) const;
  Walk place_for(const std::string& name, EntryType type) const;
  void clear_unless(const std::string& name, std::optional<EntryType> type);
  void create(const ImagePath& path, Entry entry);
  void set_attributes(const Walk& at, const Member& member);
  Linked link_to_first_name(const Member& member, EntryType type);
  std::optional<Obstacle> apply_file(const Member& member, size_t number);
  std::optional<Obstacle> apply_symlink(const Member& member);
  std::optional<Obstacle> apply_node(const Member& member, EntryType type);

  unsigned link_depth_;
  Underneath underneath_;
  Tree tree_;
  std::vector<Inode> inodes_;
  std::map<std::pair<decltype(Member::identity), EntryType>, std::string> first_names_;
};

// The origin of entries that come from the kernel and that no member of the image names.
inline const Origin kBuiltIntoKernel{"the kernel's built-in archive"};

// Leaves what the archive itself brought, and the directories that hold it.
void drop_built_in(Tree& tree);

}  // namespace pack::inline formats
