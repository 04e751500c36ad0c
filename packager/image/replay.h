#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "image/tree.h"

namespace pack {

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
};

// Replay is what the kernel does with an archive (init/initramfs.c), mistakes included.
// Members are numbered by the caller, who fills in their data later.
class Replay {
 public:
  // Starts with the kernel's default built-in archive: /dev, /dev/console and /root.
  // The directories of `underneath`, and its links to them, count as built in too.
  explicit Replay(unsigned link_depth = kKernelLinkDepth, const Tree* underneath = nullptr);

  // Returns why the member did not come out as it says, or nothing if it did.
  std::optional<std::string> apply(const Member& member, size_t number);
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
    uint32_t names = 1;
    std::optional<size_t> data_member{};
  };
  using Obstacle = std::optional<std::string>;
  enum class Linked { no, yes, failed };

  Walk locate(const std::string& name, bool follow_last) const;
  Walk place_for(const std::string& name, EntryType type) const;
  void clear_unless(const std::string& name, std::optional<EntryType> type);
  void create(const ImagePath& path, Entry entry);
  void set_attributes(const Walk& at, const Member& member);
  Linked link_to_first_name(const Member& member, EntryType type);
  Obstacle apply_file(const Member& member, size_t number);
  Obstacle apply_symlink(const Member& member);
  Obstacle apply_node(const Member& member, EntryType type);

  unsigned link_depth_;
  Tree tree_;
  std::vector<Inode> inodes_;
  std::map<std::pair<decltype(Member::identity), EntryType>, std::string> first_names_;
};

// The origin of entries that come from the kernel and that no member of the image names.
inline const Origin kBuiltIntoKernel{"the kernel's built-in archive"};

// Leaves what the archive itself brought, and the directories that hold it.
void drop_built_in(Tree& tree);

}  // namespace pack
