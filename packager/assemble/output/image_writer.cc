#include "assemble/output/image_writer.h"

#include <fcntl.h>

#include "base/hash.h"
#include "base/log.h"
#include "formats/archive/extract.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/writer.h"
#include "formats/disk/ext4.h"
#include "formats/disk/squashfs.h"

namespace pack::assemble {
namespace {

bool has_no_additions(const Tree& tree) {
  return std::ranges::all_of(tree, [](const auto& named) { return named.second.is_original; });
}

}  // namespace

OutputFormat format_like(const FinishedImage& image) {
  if (image.kind == ImageKind::ext4) return OutputFormat::ext4;
  if (image.kind == ImageKind::squashfs) return OutputFormat::squashfs;
  return image.is_initrd() ? OutputFormat::cpio : OutputFormat::tar;
}

ImageWriter::ImageWriter(OutputFormat format, const Compression& compression,
                         const Original* original)
    : format_(format), compression_(compression), base_(original) {
  if (format == OutputFormat::dir || format == OutputFormat::ext4) compression_ = {Codec::none};
  const bool can_add =
      original != nullptr && format == format_like(original->image) &&
      (format != OutputFormat::tar ||
       (original->image.kind == ImageKind::archive && is_tar(original->image.bytes.view())));
  if (!can_add) base_ = nullptr;
}

std::string ImageWriter::file_name() const {
  if (is_in_disk()) return "disk.img";
  const Strings names{"initrd.cpio", "rootfs.tar", "rootfs", "rootfs.ext4", "rootfs.squashfs"};
  return names.at(static_cast<size_t>(format_)) +
         (format_ == OutputFormat::squashfs ? "" : extension(compression_.codec));
}

std::string ImageWriter::compression_name() const {
  const bool is_as_found =
      format_ == OutputFormat::squashfs && base_ != nullptr && base_->keeps_codec;
  return is_as_found ? to_string(compression_.codec) : compression_.str();
}

void ImageWriter::describe(verify::Subject& subject) const {
  if (base_ != nullptr) verify::describe_format(base_->image, subject);
  if (!is_in_disk()) subject.partition_table.clear();
  subject.is_initrd = format_ == OutputFormat::cpio;
  if (format_ >= OutputFormat::ext4)
    subject.filesystem = kFormatNames.at(static_cast<size_t>(format_));
  subject.codecs = {compression_.codec};
  if (base_ == nullptr) return;
  for (const Segment& segment : base_->contents.segments) subject.codecs.insert(segment.codec);
}

void ImageWriter::write_archive(const Tree& tree, int64_t time, const Sink& sink,
                                PieceCache* pieces) const {
  if (base_ == nullptr) {
    (format_ == OutputFormat::cpio ? write_initrd : write_tarball)(tree, compression_, time, sink,
                                                                   pieces);
  } else if (format_ == OutputFormat::cpio) {
    extend_initrd(base_->image.bytes, base_->contents.segments, tree, compression_, time, sink);
  } else if (base_->keeps_codec && has_no_additions(tree) &&
             detect_codec(base_->image.stored.view()) == compression_.codec) {
    base_->image.stored.stream(sink);
  } else {
    extend_tarball(base_->image.bytes, tree, compression_, time, sink, pieces);
  }
}

void ImageWriter::write_filesystem(const Tree& tree, int64_t time, const fs::path& path) const {
  if (format_ == OutputFormat::ext4) {
    return base_ != nullptr ? extend_ext4(base_->image.bytes, tree, time, path)
                            : write_ext4(tree, time, path);
  }
  if (base_ == nullptr || !base_->keeps_codec)
    return write_squashfs(tree, compression_, time, path);
  const Bytes& found = base_->image.bytes;
  if (!has_no_additions(tree)) return write_squashfs_like(found, tree, time, path);
  write_file(path, found.slice(0, align_up(squashfs_size(found), 4 * kKiB)));
}

ImageWriter::Written ImageWriter::write(const Tree& tree, int64_t time, const fs::path& path,
                                        const std::string& shown, PieceCache* pieces) const {
  if (format_ == OutputFormat::dir) {
    const Strings skipped = extract_tree(tree, path, time);
    if (!skipped.empty()) {
      warn("left-out",
           "only root can make these, so they are left out: {}\n  --format tar keeps them",
           join_some(skipped, 5));
    }
    return {};
  }
  if (format_ >= OutputFormat::ext4) {
    write_filesystem(tree, time, path);
    if (is_in_disk()) {
      const Bytes filesystem = read_file(path);
      fs::remove(path);
      write_disk(base_->image.whole, *base_->image.disk, base_->image.partition, filesystem, path);
    }
    const Bytes written = read_file(path);
    return {written.size(), sha256(written)};
  }
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  Sha256 hash;
  uint64_t size = 0;
  const Sink sink = [&](std::string_view data) {
    write_all(file.get(), data, shown);
    hash.add(data);
    size += data.size();
  };
  write_archive(tree, time, sink, pieces);
  return {size, hash.finish()};
}

}  // namespace pack::assemble
