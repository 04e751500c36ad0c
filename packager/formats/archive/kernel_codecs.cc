#include "formats/archive/kernel_codecs.h"

#include <array>

#include "base/bytes.h"

namespace pack::inline formats {

void require_kernel_flavour(Codec codec, std::string_view stream) {
  constexpr unsigned kGzipFieldsNotSkipped = 0x02 | 0x04 | 0x10;
  constexpr unsigned kXzCrc32 = 1;
  if (codec == Codec::gzip && (load_le<uint8_t>(stream, 3) & kGzipFieldsNotSkipped) != 0) {
    throw UnpackingStops{
        "the stream has a comment, an extra field or a header checksum, which the kernel cannot "
        "skip",
        "compress it with plain `gzip -n`"};
  }
  if (codec == Codec::lz4_frame) {
    throw UnpackingStops{
        "the stream is in lz4's frame format, and the kernel reads only the legacy one",
        "compress it with `lz4 -l`"};
  }
  if (codec == Codec::zstd && stream.starts_with('\x50')) {
    throw UnpackingStops{"the stream starts with a skippable frame, which the kernel does not know",
                         "compress it with `zstd`, not `pzstd`"};
  }
  if (stream.starts_with({"\xFD\x37zXZ\0", 6}) && load_le<uint8_t>(stream, 7) > kXzCrc32) {
    throw UnpackingStops{
        "the stream uses a CRC64 or SHA-256 check, and the kernel knows only CRC32",
        "compress it with `xz --check=crc32`"};
  }
}

// The kernel takes LZMA2, and before it at most one filter for branches, with no start offset.
std::string xz_branch_filter(std::string_view stream) {
  constexpr size_t kBlockHeader = 12;
  constexpr unsigned kFirstBranchFilter = 4;
  constexpr std::array kNames{"X86",      "POWERPC", "IA64",  "ARM",
                              "ARMTHUMB", "SPARC",   "ARM64", "RISCV"};
  const auto byte = [&](size_t at) -> unsigned { return load_le<uint8_t>(stream, at); };
  const unsigned flags = byte(kBlockHeader + 1);
  if (byte(kBlockHeader) == 0 || (flags & 3) == 0) return "";
  size_t at = kBlockHeader + 2;
  for (const unsigned has_size : {flags & 0x40, flags & 0x80}) {
    while (has_size != 0 && (byte(at++) & 0x80) != 0) {
    }
  }
  if ((flags & 3) == 1 && byte(at) - kFirstBranchFilter < kNames.size() && byte(at + 1) == 0) {
    return kNames.at(byte(at) - kFirstBranchFilter);
  }
  throw UnpackingStops{
      "the stream uses the delta filter, a start offset or several filters, and the kernel knows "
      "none of those",
      "compress it with plain `xz --check=crc32`"};
}

}  // namespace pack::inline formats
