#pragma once

#include <ext2fs/ext2fs.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

// What the reader and the writer of ext4 share.

namespace pack::inline formats {

// Dropping it writes nothing.
using Ext4Handle = std::unique_ptr<struct_ext2_filsys, decltype(&ext2fs_free)>;

std::string ext4_error_text(errcode_t code);

// Blocks of a file that follow each other on the disk too.
struct BlockRun {
  uint64_t logical;
  uint64_t physical;
  uint64_t count;
};
// Holes, and blocks that were reserved but never written, are in no run.
errcode_t find_runs(ext2_filsys filesystem, ext2_ino_t number, ext2_inode& inode,
                    std::vector<BlockRun>& runs);

inline ext2_inode& small(ext2_inode_large& inode) {
  return *reinterpret_cast<ext2_inode*>(&inode);
}

// Whether the inode is large enough to have the nanoseconds and the high bits of its times.
bool has_fine_times(ext2_filsys filesystem, const ext2_inode_large& inode);

}  // namespace pack::inline formats
