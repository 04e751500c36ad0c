#include "formats/archive/decoder.h"

#include <bzlib.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zstd.h>
#ifdef PACK_STATIC
#include <zlib.h>
#else
#include <isa-l/igzip_lib.h>
#endif

#include <algorithm>

#include "base/files.h"

namespace pack::inline formats {
namespace {

constexpr size_t kInputPiece = kMiB;
constexpr size_t kOutputPiece = 256 * kKiB;
constexpr uint64_t kLargestDecompressed = 16 * kGiB;
constexpr const char* kCutShort = "is cut short";
constexpr const char* kCorrupt = "is corrupt";

// The loop that all the stream libraries share.
class LibraryDecoder : public Decoder {
 public:
  std::string_view next() final {
    while (!finished_) {
      if (!damage_.empty()) throw DecodeError(damage_);
      const Step done = step(input_.view().substr(consumed_, kInputPiece), output_.get());
      consumed_ += done.consumed;
      finished_ = done.finished;
      if (done.damage != nullptr) {
        damage_ = done.damage;
      } else if (!finished_ && done.consumed == 0 && done.produced == 0) {
        damage_ = kCutShort;
      }
      if (consumed_ > released_ + 8 * kMiB) {
        input_.slice(released_, consumed_ - released_).release();
        released_ = consumed_;
      }
      if (done.produced > 0) return {output_.get(), done.produced};
    }
    return {};
  }
  size_t consumed() const final { return consumed_ - read_past_end(); }

 protected:
  struct Step {
    size_t consumed = 0;
    size_t produced = 0;
    bool finished = false;
    const char* damage = nullptr;
  };

  explicit LibraryDecoder(Bytes input, size_t room = kOutputPiece)
      : input_(std::move(input)),
        output_(std::make_unique_for_overwrite<char[]>(room)) {}  // NOLINT(*-c-arrays)
  virtual Step step(std::string_view in, char* out) = 0;
  virtual size_t read_past_end() const { return 0; }
  std::string_view rest() const { return input_.view().substr(consumed_); }

 private:
  Bytes input_;
  std::unique_ptr<char[]> output_;  // NOLINT(*-c-arrays)
  size_t consumed_ = 0;
  size_t released_ = 0;
  bool finished_ = false;
  std::string damage_;
};

#ifdef PACK_STATIC
// Debian has no static ISA-L.
class GzipDecoder final : public LibraryDecoder {
 public:
  explicit GzipDecoder(Bytes input) : LibraryDecoder(std::move(input)) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, kGzipOnly + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }

 private:
  Step step(std::string_view in, char* out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out);
    stream_.avail_out = kOutputPiece;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    Step done{in.size() - stream_.avail_in, kOutputPiece - stream_.avail_out,
              status == Z_STREAM_END};
    if (status == Z_DATA_ERROR) {
      done.damage =
          std::string_view(stream_.msg) == "incorrect data check" ? "fails its checksum" : kCorrupt;
    }
    return done;
  }

  z_stream stream_{};
};
#else
class GzipDecoder final : public LibraryDecoder {
 public:
  explicit GzipDecoder(Bytes input) : LibraryDecoder(std::move(input)) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

 private:
  Step step(std::string_view in, char* out) override {
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
    state_.avail_in = static_cast<uint32_t>(in.size());
    state_.next_out = reinterpret_cast<uint8_t*>(out);
    state_.avail_out = kOutputPiece;
    const int status = isal_inflate(&state_);
    Step done{in.size() - state_.avail_in, kOutputPiece - state_.avail_out};
    if (status < 0) {
      done.damage = status == ISAL_INCORRECT_CHECKSUM ? "fails its checksum" : kCorrupt;
    } else {
      done.finished = state_.block_state == ISAL_BLOCK_FINISH;
    }
    return done;
  }
  size_t read_past_end() const override {
    return static_cast<size_t>(std::max(state_.read_in_length, 0) / 8);
  }

  inflate_state state_{};
};
#endif

class ZstdDecoder final : public LibraryDecoder {
 public:
  explicit ZstdDecoder(Bytes input) : LibraryDecoder(std::move(input)) {
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

 private:
  Step step(std::string_view in, char* out) override {
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer sink{out, kOutputPiece, 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &sink, &source);
    return {source.pos, sink.pos, status == 0, ZSTD_isError(status) != 0 ? kCorrupt : nullptr};
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class LzmaDecoder final : public LibraryDecoder {
 public:
  LzmaDecoder(Bytes input, Codec codec) : LibraryDecoder(std::move(input)) {
    const lzma_ret status = codec == Codec::xz ? lzma_stream_decoder(&stream_, 2 * kGiB, 0)
                                               : lzma_alone_decoder(&stream_, 2 * kGiB);
    if (status != LZMA_OK) throw std::bad_alloc();
  }
  ~LzmaDecoder() override { lzma_end(&stream_); }

 private:
  Step step(std::string_view in, char* out) override {
    stream_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out);
    stream_.avail_out = kOutputPiece;
    const lzma_ret status = lzma_code(&stream_, LZMA_RUN);
    const bool sound = status == LZMA_OK || status == LZMA_STREAM_END || status == LZMA_BUF_ERROR;
    return {in.size() - stream_.avail_in, kOutputPiece - stream_.avail_out,
            status == LZMA_STREAM_END, sound ? nullptr : kCorrupt};
  }

  lzma_stream stream_{};
};

class Bzip2Decoder final : public LibraryDecoder {
 public:
  explicit Bzip2Decoder(Bytes input) : LibraryDecoder(std::move(input)) {
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&stream_); }

 private:
  Step step(std::string_view in, char* out) override {
    stream_.next_in = const_cast<char*>(in.data());
    stream_.avail_in = static_cast<unsigned>(in.size());
    stream_.next_out = out;
    stream_.avail_out = kOutputPiece;
    const int status = BZ2_bzDecompress(&stream_);
    return {in.size() - stream_.avail_in, kOutputPiece - stream_.avail_out, status == BZ_STREAM_END,
            status < 0 ? kCorrupt : nullptr};
  }

  bz_stream stream_{};
};

class Lz4FrameDecoder final : public LibraryDecoder {
 public:
  explicit Lz4FrameDecoder(Bytes input) : LibraryDecoder(std::move(input)) {
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context_, LZ4F_VERSION)) != 0) {
      throw std::bad_alloc();
    }
  }
  ~Lz4FrameDecoder() override { LZ4F_freeDecompressionContext(context_); }

 private:
  Step step(std::string_view in, char* out) override {
    Step done{in.size(), kOutputPiece};
    const size_t status =
        LZ4F_decompress(context_, out, &done.produced, in.data(), &done.consumed, nullptr);
    if (LZ4F_isError(status) != 0) return {0, 0, false, kCorrupt};
    done.finished = status == 0;
    return done;
  }

  LZ4F_dctx* context_ = nullptr;
};

// Ends where the kernel ends it: at a block size of 0, or with fewer than 5 bytes to go.
class Lz4Decoder final : public LibraryDecoder {
 public:
  explicit Lz4Decoder(Bytes input) : LibraryDecoder(std::move(input), kLz4LegacyBlock) {}

 private:
  Step step(std::string_view /*in*/, char* out) override {
    const std::string_view in = rest();
    const auto size = load_le<uint32_t>(in, 0);
    if (size == kLz4LegacyMagic) return {4};
    if (size == 0 || in.size() == 4) return {0, 0, true};
    const char* const damage =
        "is cut short or corrupt, or lacks the 4 zero bytes that must come before another segment";
    if (size > in.size() - 4 || size > LZ4_MAX_INPUT_SIZE) return {0, 0, false, damage};
    const int produced =
        LZ4_decompress_safe(in.data() + 4, out, static_cast<int>(size), kLz4LegacyBlock);
    if (produced < 0) return {0, 0, false, damage};
    return {4 + size_t{size}, static_cast<size_t>(produced)};
  }
};

}  // namespace

std::unique_ptr<Decoder> Decoder::open(Codec codec, Bytes input) {
  switch (codec) {
    case Codec::gzip:
      return std::make_unique<GzipDecoder>(std::move(input));
    case Codec::zstd:
      return std::make_unique<ZstdDecoder>(std::move(input));
    case Codec::xz:
    case Codec::lzma:
      return std::make_unique<LzmaDecoder>(std::move(input), codec);
    case Codec::bzip2:
      return std::make_unique<Bzip2Decoder>(std::move(input));
    case Codec::lz4:
      return std::make_unique<Lz4Decoder>(std::move(input));
    case Codec::lz4_frame:
      return std::make_unique<Lz4FrameDecoder>(std::move(input));
    default:
      fail("bad-compression", "pack cannot read {} data\n  unpack it first: `lzop -d`",
           to_string(codec));
  }
}

Bytes decompress(Codec codec, const Bytes& input) {
  Spool spool;
  Bytes rest = input;
  do {
    const std::unique_ptr<Decoder> decoder = Decoder::open(codec, rest);
    for (std::string_view piece = decoder->next(); !piece.empty(); piece = decoder->next()) {
      spool.append(piece);
      if (spool.size() > kLargestDecompressed) throw DecodeError("unpacks to more than 16 GiB");
    }
    if (decoder->consumed() == 0) throw DecodeError(kCorrupt);
    rest = rest.slice(decoder->consumed());
  } while (rest.size() > 8 && detect_codec(rest.view()) == codec);
  return spool.finish();
}

std::string first_decoded_piece(const Bytes& input) {
  const std::optional<Codec> codec = detect_codec(input.view());
  if (!codec || codec == Codec::lzo) return "";
  try {
    const std::unique_ptr<Decoder> decoder = Decoder::open(*codec, input);
    const std::string_view piece = decoder->next();
    if (!piece.empty() || codec != Codec::zstd) return std::string(piece);
    return std::string(Decoder::open(*codec, input.slice(decoder->consumed()))->next());
  } catch (const DecodeError&) {
    return "";
  }
}

Bytes decompress_if_needed(const Bytes& input, const std::string& name) {
  const std::optional<Codec> codec = detect_codec(input.view());
  if (!codec) return input;
  try {
    return decompress(*codec, input);
  } catch (const DecodeError& error) {
    fail("damaged-stream", "{}: the {} stream {}\n  fetch or make the file again", name,
         to_string(*codec), error.what());
  }
}

}  // namespace pack::inline formats
