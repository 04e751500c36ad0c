#include "formats/archive/codec.h"

#include <libdeflate.h>
#include <lz4hc.h>
#include <lzma.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "formats/archive/deflate_splice.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

struct CodecRow {
  Codec codec;
  const char* name;
  const char* extension;
  std::string_view magic;
  bool writable;
  int usual_level;
  int strongest_level;
};

// libdeflate's level 5 gives about the size of `gzip -6`.
// zstd's levels above 19 need a window of up to 128 MiB in the guest.
constexpr auto kCodecs = std::to_array<CodecRow>({
    {Codec::none, "none", "", "", true, 0, 0},
    {Codec::gzip, "gzip", ".gz", "\x1f\x8b", true, 5, 12},
    {Codec::zstd, "zstd", ".zst", "\x28\xb5", true, 9, 19},
    {Codec::xz, "xz", ".xz", "\xfd\x37", true, 6, 9},
    {Codec::lz4, "lz4", ".lz4", "\x02\x21", true, 6, 12},
    {Codec::bzip2, "bzip2", ".bz2", "BZ", false, 0, 0},
    {Codec::lzma, "lzma", ".lzma", "\x5d\0"sv, false, 0, 0},
    {Codec::lzo, "lzo", ".lzo", "\x89\x4c", false, 0, 0},
    {Codec::lz4_frame, "lz4", ".lz4", "\x04\x22\x4D\x18", false, 0, 0},
    // pzstd starts with a frame to skip.
    {Codec::zstd, "zstd", ".zst", "\x50\x2A\x4D\x18", false, 0, 0},
});

const CodecRow& row_of(Codec codec) {
  return kCodecs.at(static_cast<size_t>(codec));
}

// Runs `fill` on a buffer of `bound` bytes. Pages that it does not touch cost nothing.
template <typename Fill>
std::string into_buffer(size_t bound, Fill fill) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(bound);  // NOLINT(*-c-arrays)
  const size_t size = fill(buffer.get(), bound);
  if (size == 0 || size > bound)
    fail("compression-failed", "compression failed: is the machine out of memory?");
  return {buffer.get(), size};
}

std::string compress_gzip(std::string_view data, int level, const StreamPlace& place) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  const size_t bound = libdeflate_deflate_compress_bound(compressor.get(), data.size());
  std::string stream = into_buffer(bound, [&](char* out, size_t room) {
    return libdeflate_deflate_compress(compressor.get(), data.data(), data.size(), out, room);
  });
  if (!place.is_last) leave_deflate_open(stream);
  // RFC 1952: deflate, with no name, no time and an unknown system.
  if (place.is_first) stream.insert(0, "\x1f\x8b\x08\0\0\0\0\0\0\xff"sv);
  if (!place.is_last) return stream;

  uint32_t crc = 0;
  uint32_t size = 0;
  const Sink sum = [&](std::string_view bytes) {
    crc = libdeflate_crc32(crc, bytes.data(), bytes.size());
    size += static_cast<uint32_t>(bytes.size());
  };
  place.is_first ? sum(data) : place.visit_stream(sum);
  append_le(stream, crc);
  append_le(stream, size);
  return stream;
}

std::string compress_zstd(std::string_view data, int level) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  // Its own threads give the same bytes however many there are, but not the same as none.
  if (data.size() > 16 * kMiB) {
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_jobSize, 16 * kMiB);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_nbWorkers, static_cast<int>(jobs()));
  }
  return into_buffer(ZSTD_compressBound(data.size()), [&](char* out, size_t room) {
    return ZSTD_compress2(context.get(), out, room, data.data(), data.size());
  });
}

std::string compress_xz(std::string_view data, int level) {
  lzma_options_lzma options{};
  lzma_lzma_preset(&options, static_cast<uint32_t>(level));
  // The guest allocates the whole dictionary, and one larger than the data gains nothing.
  options.dict_size =
      static_cast<uint32_t>(std::clamp<size_t>(data.size(), LZMA_DICT_SIZE_MIN, options.dict_size));
  std::array<lzma_filter, 2> filters{{{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, nullptr}}};
  return into_buffer(lzma_stream_buffer_bound(data.size()), [&](char* out, size_t room) {
    size_t size = 0;
    // The kernel knows no check but CRC32.
    const lzma_ret status = lzma_stream_buffer_encode(
        filters.data(), LZMA_CHECK_CRC32, nullptr, reinterpret_cast<const uint8_t*>(data.data()),
        data.size(), reinterpret_cast<uint8_t*>(out), &size, room);
    return status == LZMA_OK ? size : 0;
  });
}

// The kernel reads only the legacy format: a magic number, then blocks led by their sizes.
std::string compress_lz4(std::string_view data, int level, const StreamPlace& place) {
  std::string stream;
  if (place.is_first) append_le(stream, kLz4LegacyMagic);
  for (size_t offset = 0; offset < data.size(); offset += kLz4LegacyBlock) {
    const std::string_view block = data.substr(offset, kLz4LegacyBlock);
    const auto length = static_cast<int>(block.size());
    const std::string packed =
        into_buffer(static_cast<size_t>(LZ4_compressBound(length)), [&](char* out, size_t room) {
          return static_cast<size_t>(
              LZ4_compress_HC(block.data(), out, length, static_cast<int>(room), level));
        });
    append_le(stream, static_cast<uint32_t>(packed.size()));
    stream += packed;
  }
  return stream;
}

// RFC 8878, section 3.1.1.1.
size_t zstd_header_size(std::string_view frame) {
  const unsigned descriptor = load_le<uint8_t>(frame, 4);
  const bool single_segment = (descriptor & 0x20) != 0;
  const unsigned size_flag = descriptor >> 6;
  const size_t content_size_bytes =
      size_flag != 0 ? size_t{1} << size_flag : size_t{single_segment};
  return 5 + (single_segment ? 0U : 1U) + content_size_bytes;
}

}  // namespace

std::string to_string(Codec codec) {
  return row_of(codec).name;
}

std::string extension(Codec codec) {
  return row_of(codec).extension;
}

std::optional<Codec> detect_codec(std::string_view data) {
  for (const CodecRow& row : kCodecs) {
    if (!row.magic.empty() && data.starts_with(row.magic)) return row.codec;
  }
  return std::nullopt;
}

Compression Compression::parse(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  Strings known;
  for (const CodecRow& row : kCodecs) {
    if (!row.writable) continue;
    known.emplace_back(row.name);
    if (name != row.name) continue;
    if (name == text) return {row.codec};
    if (row.codec == Codec::none) fail("bad-compression", "compression `none` takes no level");
    const uint64_t level = parse_number(text.substr(name.size() + 1)).value_or(0);
    if (level < 1 || level > static_cast<uint64_t>(row.strongest_level)) {
      fail("bad-compression", "`{}` has no valid level\n  {} takes 1 to {}", text, name,
           row.strongest_level);
    }
    return {row.codec, static_cast<int>(level)};
  }
  fail("bad-compression", "unknown compression `{}`{}", name, suggest(name, known));
}

Compression Compression::with_level(bool strongest) const {
  const CodecRow& row = row_of(codec);
  return {codec, level.value_or(strongest ? row.strongest_level : row.usual_level)};
}

std::string Compression::str() const {
  return level && codec != Codec::none ? fmt::format("{}:{}", to_string(codec), *level)
                                       : to_string(codec);
}

std::optional<uint64_t> part_size(Codec codec) {
  if (codec == Codec::gzip) return kMiB;
  return codec == Codec::lz4 ? std::optional(kLz4LegacyBlock) : std::nullopt;
}

std::string compressor_identity(Codec codec) {
  if (codec == Codec::zstd) return ZSTD_versionString();
  if (codec == Codec::xz) return lzma_version_string();
  return codec == Codec::lz4 ? LZ4_versionString() : LIBDEFLATE_VERSION_STRING;
}

std::string compress(const Compression& compression, std::string_view data,
                     const StreamPlace& place) {
  const int level = compression.level.value_or(row_of(compression.codec).usual_level);
  switch (compression.codec) {
    case Codec::none:
      return std::string(data);
    case Codec::gzip:
      return compress_gzip(data, level, place);
    case Codec::zstd:
      return compress_zstd(data, level);
    case Codec::xz:
      return compress_xz(data, level);
    case Codec::lz4:
      return compress_lz4(data, level, place);
    default:
      fail("bad-compression", "pack does not write {}", to_string(compression.codec));
  }
}

void pad_for_appending(Codec codec, std::string& last_stream, uint64_t image_size) {
  if (codec == Codec::zstd) {
    // The zstd program rejects trailing zeros. An empty raw block is three zero bytes, and n of
    // them add 3n, which is -n modulo 4.
    last_stream.insert(zstd_header_size(last_stream), 3 * (image_size % 4), '\0');
    return;
  }
  // lz4 has no end mark: the kernel stops at a block size of 0.
  const uint64_t terminated = image_size + (codec == Codec::lz4 ? 4 : 0);
  last_stream.append(align_up(terminated, codec == Codec::none ? 512 : 4) - image_size, '\0');
}

}  // namespace pack::inline formats
