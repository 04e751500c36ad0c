#include "formats/disk/ext4_library.h"

#include <mutex>

namespace pack::inline formats {
namespace {

void add_run(std::vector<BlockRun>& runs, const BlockRun& run) {
  BlockRun* last = runs.empty() ? nullptr : &runs.back();
  if (last != nullptr && last->logical + last->count == run.logical &&
      last->physical + last->count == run.physical) {
    last->count += run.count;
  } else {
    runs.push_back(run);
  }
}

int add_block(ext2_filsys /*filesystem*/, blk64_t* physical,  // NOLINT(*-non-const-parameter)
              e2_blkcnt_t logical, blk64_t /*parent*/, int /*offset*/, void* runs) {
  add_run(*static_cast<std::vector<BlockRun>*>(runs),
          {static_cast<uint64_t>(logical), *physical, 1});
  return 0;
}

}  // namespace

std::string ext4_error_text(errcode_t code) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  initialize_ext2_error_table();
  return error_message(code);
}

errcode_t find_runs(ext2_filsys filesystem, ext2_ino_t number, ext2_inode& inode,
                    std::vector<BlockRun>& runs) {
  if ((inode.i_flags & EXT4_EXTENTS_FL) == 0) {
    return ext2fs_block_iterate3(filesystem, number, BLOCK_FLAG_READ_ONLY | BLOCK_FLAG_DATA_ONLY,
                                 nullptr, add_block, &runs);
  }
  ext2_extent_handle_t handle = nullptr;
  errcode_t code = ext2fs_extent_open2(filesystem, number, &inode, &handle);
  ext2fs_extent extent{};
  for (int step = EXT2_EXTENT_ROOT; code == 0; step = EXT2_EXTENT_NEXT) {
    code = ext2fs_extent_get(handle, step, &extent);
    const uint32_t kind = extent.e_flags & (EXT2_EXTENT_FLAGS_LEAF | EXT2_EXTENT_FLAGS_UNINIT);
    if (code == 0 && kind == EXT2_EXTENT_FLAGS_LEAF) {
      add_run(runs, {extent.e_lblk, extent.e_pblk, extent.e_len});
    }
  }
  ext2fs_extent_free(handle);
  return code == EXT2_ET_EXTENT_NO_NEXT ? 0 : code;
}

bool has_fine_times(ext2_filsys filesystem, const ext2_inode_large& inode) {
  return EXT2_INODE_SIZE(filesystem->super) > EXT2_GOOD_OLD_INODE_SIZE &&
         size_t{inode.i_extra_isize} + EXT2_GOOD_OLD_INODE_SIZE >=
             offsetof(ext2_inode_large, i_crtime);
}

}  // namespace pack::inline formats
