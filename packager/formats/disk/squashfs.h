#pragma once

#include "base/files.h"
#include "formats/archive/initrd.h"

// SquashFS 4, through libsquashfs. `name` is for errors.

namespace pack::inline formats {

// What the superblock says. `image` may go on after that.
uint64_t squashfs_size(const Bytes& image);
Codec squashfs_codec(const Bytes& image);
Initrd read_squashfs(const Bytes& image, const std::string& name, const KeepData& keep = keep_all,
                     const ReadLimits& limits = {});

// It has no room for access lists, nor for other names outside `user.`, `trusted.` and `security.`.
bool squashfs_holds_attribute(const std::string& name);

void write_squashfs(const Tree& tree, const Compression& compression, int64_t time,
                    const fs::path& file);
// With the codec, its options and the block size of `model`.
void write_squashfs_like(const Bytes& model, const Tree& tree, int64_t time, const fs::path& file);

}  // namespace pack::inline formats
