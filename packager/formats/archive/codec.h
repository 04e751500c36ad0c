#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace pack::inline formats {

// pack writes the first five, and reads all but lzo. The kernel reads all but lz4's frame format.
enum class Codec { none, gzip, zstd, xz, lz4, bzip2, lzma, lzo, lz4_frame };

std::string to_string(Codec codec);
// ".gz"; empty for none.
std::string extension(Codec codec);
// Goes by the first bytes, as the kernel does.
std::optional<Codec> detect_codec(std::string_view data);

struct Compression {
  Codec codec = Codec::gzip;
  std::optional<int> level{};

  // NAME or NAME:LEVEL.
  static Compression parse(std::string_view text);
  // Fills in the level where none was given.
  Compression with_level(bool strongest) const;
  std::string str() const;
};

// Where some data lies in its stream. By default it is all of it.
struct StreamPlace {
  bool is_first = true;
  bool is_last = true;
  // Gives the data of all the parts, for a checksum at the end.
  std::function<void(const Sink&)> visit_stream{};
};

// The size of the parts in which one stream can be made on many cores, if the codec allows that.
std::optional<uint64_t> part_size(Codec codec);

// A stream in the flavour that the kernel accepts, or a part of one. Streams may be concatenated.
std::string compress(const Compression& compression, std::string_view data,
                     const StreamPlace& place = {});

// Changes when the codec's library does, since another version may give other bytes.
std::string compressor_identity(Codec codec);

// Lengthens `last_stream`, which ends an image of `image_size` bytes, so that any segment can be
// appended to the image.
void pad_for_appending(Codec codec, std::string& last_stream, uint64_t image_size);

constexpr uint32_t kLz4LegacyMagic = 0x184C2102;
constexpr size_t kLz4LegacyBlock = 8 * kMiB;

}  // namespace pack::inline formats
