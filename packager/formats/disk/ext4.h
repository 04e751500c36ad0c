#pragma once

#include "base/files.h"
#include "formats/archive/initrd.h"

// ext2, ext3 and ext4, through libext2fs. `name` is for errors.

namespace pack::inline formats {

// What the superblock says. `image` may go on after that.
uint64_t ext4_size(const Bytes& image);
// Whether the kernel's old driver for ext2 can mount it too.
bool is_plain_ext2(const Bytes& image);
Initrd read_ext4(const Bytes& image, const std::string& name, const KeepData& keep = keep_all,
                 const ReadLimits& limits = {});

// Both leave this much free, for a recording.
constexpr uint64_t kRoomInExt4 = 64 * kMiB;

// Makes a new filesystem. Its bytes depend on nothing but the tree and the time.
void write_ext4(const Tree& tree, int64_t time, const fs::path& file);
// Copies `image`, and adds those entries of `tree` that are not original. If they need more room,
// resize2fs makes it.
void extend_ext4(const Bytes& image, const Tree& tree, int64_t time, const fs::path& file);

}  // namespace pack::inline formats
