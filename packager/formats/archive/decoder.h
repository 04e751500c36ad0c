#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/archive/codec.h"

namespace pack::inline formats {

// Compressed data that cannot be decoded. The message continues "the gzip stream ...".
class DecodeError : public Error {
 public:
  explicit DecodeError(const std::string& damage)
      : Error({"damaged-stream", Severity::error, {}, damage, ""}) {}
};

// Decompresses the one stream at the start of some bytes, a piece at a time.
class Decoder {
 public:
  static std::unique_ptr<Decoder> open(Codec codec, Bytes input);

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // The next piece, valid until the next call; empty at the end. Throws DecodeError, but only
  // after handing out all that came before the damage.
  virtual std::string_view next() = 0;
  // How much input the stream has taken so far.
  virtual size_t consumed() const = 0;
};

// Decodes all the streams of one codec that `input` starts with, and ignores what follows them.
Bytes decompress(Codec codec, const Bytes& input);
// Enough to tell what compressed data holds. Empty if it is not compressed, or is damaged.
std::string first_decoded_piece(const Bytes& input);
// Leaves data that is not compressed as it is. `name` is for errors.
Bytes decompress_if_needed(const Bytes& input, const std::string& name);

}  // namespace pack::inline formats
