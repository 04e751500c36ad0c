#include "archive/read_ahead.h"

#include <deque>
#include <vector>

#include "base/parallel.h"

namespace pack {
namespace {

constexpr size_t kSearchWindow = 16 * kMiB;
constexpr size_t kMostBufferedPerStream = 8 * kMiB;
constexpr size_t kStreamsPerJob = 8;

// Runs a decoder some way ahead of its reader.
class BufferedDecoder final : public Decoder {
 public:
  explicit BufferedDecoder(std::unique_ptr<Decoder> source) : source_(std::move(source)) {
    try {
      for (size_t total = 0; total < kMostBufferedPerStream; total += pieces_.back().size()) {
        const std::string_view piece = source_->next();
        if (piece.empty()) break;
        pieces_.emplace_back(piece);
      }
    } catch (const DecodeError&) {
      // The source throws it again when the reader gets that far.
    }
  }

  std::string_view next() override {
    if (pieces_.empty()) return source_->next();
    current_ = std::move(pieces_.front());
    pieces_.pop_front();
    return current_;
  }
  size_t consumed() const override { return source_->consumed(); }

 private:
  std::unique_ptr<Decoder> source_;
  std::deque<std::string> pieces_;
  std::string current_;
};

}  // namespace

std::unique_ptr<Decoder> ReadAhead::open(Codec codec, size_t offset) {
  // An image of one stream, which is what other tools make, is not searched at all.
  if (std::exchange(previous_codec_, codec) == codec && offset >= batch_end_ && jobs() > 1) {
    decode_batch(codec, offset);
  }
  auto started = started_.extract(offset);
  return started ? std::move(started.mapped()) : Decoder::open(codec, image_.slice(offset));
}

void ReadAhead::decode_batch(Codec codec, size_t offset) {
  const Bytes window = image_.slice(offset, kSearchWindow);
  const std::string_view signature = window.view().substr(0, codec == Codec::gzip ? 10 : 4);
  std::vector<size_t> starts;
  for (size_t at = 0; at != std::string_view::npos && starts.size() < kStreamsPerJob * jobs();
       at = find_bytes(window.view(), signature, at + 1)) {
    starts.push_back(offset + at);
  }
  batch_end_ = starts.back() + 1;

  std::vector<std::unique_ptr<Decoder>> decoders(starts.size());
  parallel_for(starts.size(), [&](size_t i) {
    decoders[i] = std::make_unique<BufferedDecoder>(Decoder::open(codec, image_.slice(starts[i])));
  });
  window.slice(0, batch_end_ - offset).release();
  started_.clear();
  for (size_t i = 0; i < starts.size(); ++i) started_[starts[i]] = std::move(decoders[i]);
}

}  // namespace pack
