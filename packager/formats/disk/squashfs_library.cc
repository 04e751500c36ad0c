#include "formats/disk/squashfs_library.h"

#include <sqfs/error.h>

#include "formats/disk/collector.h"
#include "formats/disk/squashfs.h"

namespace pack::inline formats {

uint64_t squashfs_size(const Bytes& image) {
  return std::max<uint64_t>(load_le<sqfs_super_t>(image.view(), 0).bytes_used,
                            sizeof(sqfs_super_t));
}

Codec squashfs_codec(const Bytes& image) {
  constexpr std::array kById{Codec::none, Codec::gzip, Codec::lzma, Codec::lzo,
                             Codec::xz,   Codec::lz4,  Codec::zstd};
  const size_t id = load_le<sqfs_super_t>(image.view(), 0).compression_id;
  return id < kById.size() ? kById.at(id) : Codec::none;
}

std::string squashfs_error_text(int code) {
  switch (code) {
    case SQFS_ERROR_ALLOC:
      return "a table is too large for memory";
    case SQFS_ERROR_IO:
      return std::strerror(errno);
    case SQFS_ERROR_COMPRESSOR:
      return "its codec fails on a block";
    case SQFS_ERROR_UNSUPPORTED:
      return "a setting or a type is not one that SquashFS has";
    case SQFS_ERROR_OVERFLOW:
    case SQFS_ERROR_OUT_OF_BOUNDS:
      return "a number is out of its range";
    default:
      return "its tables contradict each other";
  }
}

SquashfsInput::SquashfsInput(const Bytes& image, std::string name) : name_(std::move(name)) {
  file.bytes = image.view();
  file.get_size = [](const sqfs_file_t* self) -> sqfs_u64 {
    return static_cast<const File*>(self)->bytes.size();
  };
  file.read_at = [](sqfs_file_t* self, sqfs_u64 offset, void* out, size_t size) -> int {
    const std::string_view part = part_of(static_cast<File*>(self)->bytes, offset, size);
    return part.copy(static_cast<char*>(out), size) == size ? 0 : SQFS_ERROR_OUT_OF_BOUNDS;
  };
  const int code = sqfs_super_read(&super, &file);
  if (code == SFQS_ERROR_SUPER_VERSION || squashfs_codec(image) == Codec::lzo) {
    fail(
        "unsupported-image",
        "{} is a SquashFS image {}\n  unpack it with `unsquashfs`, and name that directory", name_,
        code == SFQS_ERROR_SUPER_VERSION ? "from before version 4" : "that is compressed with lzo");
  }
  if (squashfs_size(image) > image.size())
    fail_cut_short(name_, image.size(), squashfs_size(image));
  check(code);
  sqfs_compressor_config_t config{};
  check(sqfs_compressor_config_init(&config, static_cast<SQFS_COMPRESSOR>(super.compression_id),
                                    super.block_size, SQFS_COMP_FLAG_UNCOMPRESS));
  check(sqfs_compressor_create(&config, Receive(decompressor)));
  if ((super.flags & SQFS_FLAG_COMPRESSOR_OPTIONS) != 0) {
    check(decompressor->read_options(decompressor.get(), &file));
  }
}

void SquashfsInput::check(int code, const std::string& path) const {
  if (code < 0) fail_damaged(name_, fmt::format("at {}, {}", path, squashfs_error_text(code)));
}

}  // namespace pack::inline formats
