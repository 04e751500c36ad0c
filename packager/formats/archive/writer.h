#pragma once

#include <cstdint>

#include "formats/archive/codec.h"
#include "formats/archive/initrd.h"

namespace pack::inline formats {

class PieceCache;

// Writes a newc archive with one trailer, compressed in pieces on all cores. Early microcode goes
// before it, in a plain archive of its own. The bytes depend on neither the cores nor the cache.
void write_initrd(const Tree& tree, const Compression& compression, int64_t mtime, const Sink& sink,
                  PieceCache* cache = nullptr);

// The same tree as a root filesystem. tar cannot hold sockets: they are left out with a warning.
void write_tarball(const Tree& tree, const Compression& compression, int64_t mtime,
                   const Sink& sink, PieceCache* cache = nullptr);

// These two write an image as it is, and then those entries of `tree` that are not original.
// An initrd gets one more segment, before its bootconfig.
void extend_initrd(const Bytes& image, const std::vector<Segment>& segments, const Tree& tree,
                   const Compression& compression, int64_t mtime, const Sink& sink);
void extend_tarball(const Bytes& plain, const Tree& tree, const Compression& compression,
                    int64_t mtime, const Sink& sink, PieceCache* cache = nullptr);

// Fails if the entry is one that newc cannot hold.
void require_fit_for_newc(const ImagePath& path, const Entry& entry);

}  // namespace pack::inline formats
