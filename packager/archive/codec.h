#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace pack {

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

// One whole stream, in the flavour that the kernel accepts. Streams may be concatenated.
std::string compress(const Compression& compression, std::string_view data);

// Lengthens `last_stream`, which ends an image of `image_size` bytes, so that any segment can be
// appended to the image.
void pad_for_appending(Codec codec, std::string& last_stream, uint64_t image_size);

constexpr uint32_t kLz4LegacyMagic = 0x184C2102;
constexpr size_t kLz4LegacyBlock = 8 * kMiB;

}  // namespace pack
