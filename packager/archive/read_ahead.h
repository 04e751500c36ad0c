#pragma once

#include <map>
#include <memory>
#include <string>

#include "archive/decoder.h"

namespace pack {

// Opens the compressed segments of one image, and uses every core where there are many.
//
// Nothing records where a stream ends, so this guesses: the streams of one image start with the
// same few bytes. It decodes from several such places at once. A wrong guess is only wasted work,
// since a result is used only when the reader arrives at exactly that offset.
class ReadAhead {
 public:
  explicit ReadAhead(Bytes image) : image_(std::move(image)) {}

  // Offsets must rise from call to call.
  std::unique_ptr<Decoder> open(Codec codec, size_t offset);

 private:
  void decode_batch(Codec codec, size_t offset);

  Bytes image_;
  Codec previous_codec_ = Codec::none;
  size_t batch_end_ = 0;
  std::map<size_t, std::unique_ptr<Decoder>> started_;
};

}  // namespace pack
