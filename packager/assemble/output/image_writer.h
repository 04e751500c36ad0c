#pragma once

#include "assemble/passes/original.h"
#include "formats/archive/piece_cache.h"

namespace pack::assemble {

enum class OutputFormat { cpio, tar, dir, ext4, squashfs };
inline const Strings kFormatNames{"cpio", "tar", "dir", "ext4", "squashfs"};

// What `pack inject` writes unless it is told otherwise.
OutputFormat format_like(const FinishedImage& image);

// Writes a tree in one format. Where that is the format of the original, it only adds to a copy.
class ImageWriter {
 public:
  ImageWriter(OutputFormat format, const Compression& compression, const Original* original);

  std::string file_name() const;
  // As build.json has it.
  std::string compression_name() const;
  // Tells the checks what holds the files.
  void describe(verify::Subject& subject) const;

  struct Written {
    uint64_t size = 0;
    std::string sha256;
  };
  // `shown` is for errors. A directory has neither size nor hash.
  Written write(const Tree& tree, int64_t time, const fs::path& path, const std::string& shown,
                PieceCache* pieces) const;

 private:
  void write_archive(const Tree& tree, int64_t time, const Sink& sink, PieceCache* pieces) const;
  void write_filesystem(const Tree& tree, int64_t time, const fs::path& path) const;
  bool is_in_disk() const { return base_ != nullptr && base_->image.disk && base_->keeps_disk; }

  OutputFormat format_;
  Compression compression_;
  // The original, if it has this format.
  const Original* base_;
};

}  // namespace pack::assemble
