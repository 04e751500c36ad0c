// Nothing says where the last block of a stream starts or ends (RFC 1951), so this steps over every
// code. It produces no output, which makes it several times as fast as inflating.

#include "formats/archive/deflate_splice.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace pack::inline formats {
namespace {

constexpr unsigned kLongestCode = 15;
constexpr unsigned kEndOfBlock = 256;
// Zeros after the stream, so that a load never needs a check.
constexpr size_t kSlack = 16;

// A table entry has the number of bits to skip, and above it one of these or a symbol.
constexpr uint16_t kSkipMask = 63;
constexpr unsigned kSymbolShift = 6;
constexpr uint16_t kDistanceFollows = 1 << kSymbolShift;
constexpr uint16_t kEnds = 2 << kSymbolShift;

using Lengths = std::span<const uint8_t>;

[[noreturn]] void fail_malformed() {
  fail("compression-failed",
       "libdeflate made a stream that pack cannot follow\n  use another --compression");
}

// Maps the next bits of the input to what their code means. Bits that are no code give `kEnds`.
class CodeTable {
 public:
  template <typename Meaning>
  void build(Lengths lengths, Meaning meaning) {
    std::array<unsigned, kLongestCode + 2> first{};
    for (const uint8_t length : lengths) ++first[length + 1U];
    std::partial_sum(first.begin(), first.end(), first.begin());
    std::array<uint16_t, 320> by_length{};
    for (size_t symbol = 0; symbol < lengths.size(); ++symbol) {
      by_length[first[lengths[symbol]]++] = static_cast<uint16_t>(symbol);
    }
    // Codes are stored with their first bit lowest. So doubling the table repeats the short ones.
    entries_[0] = kEnds;
    size_t size = 1;
    unsigned code = 0;
    for (size_t i = first[0]; i < lengths.size(); ++i, ++code) {
      const unsigned length = lengths[by_length[i]];
      for (; size < size_t{1} << length; size *= 2, code *= 2) {
        std::copy_n(entries_.data(), size, entries_.data() + size);
      }
      entries_[reversed(code, length)] = static_cast<uint16_t>(length + meaning(by_length[i]));
    }
    mask_ = size - 1;
  }

  uint16_t operator[](uint64_t bits) const { return entries_[bits & mask_]; }

 private:
  static unsigned reversed(unsigned code, unsigned length) {
    unsigned result = 0;
    for (unsigned bit = 0; bit < length; ++bit) result = result << 1 | (code >> bit & 1);
    return result;
  }

  std::vector<uint16_t> entries_ = std::vector<uint16_t>(1 << kLongestCode);
  uint64_t mask_ = 0;
};

class BlockWalker {
 public:
  // `kSlack` bytes must follow the stream.
  explicit BlockWalker(std::string_view stream) : data_(stream.data()), end_(stream.size() * 8) {}

  // In bits.
  size_t position() const { return position_; }

  // Returns whether the block says that it is the last.
  bool skip_block() {
    const bool is_last = take(1) != 0;
    const unsigned type = take(2);
    if (type == 3) fail_malformed();
    if (type == 0) {
      position_ = align_up(position_, 8);
      const unsigned size = take(16);
      position_ += 16 + size_t{8} * size;
    } else {
      type == 1 ? use_fixed_codes() : read_codes();
      skip_symbols();
    }
    if (position_ > end_) fail_malformed();
    return is_last;
  }

 private:
  // At least 57 of them are valid.
  uint64_t peek(size_t position) const {
    if (position > end_) fail_malformed();
    uint64_t bits = 0;
    std::memcpy(&bits, data_ + position / 8, sizeof bits);
    return bits >> position % 8;
  }

  unsigned take(unsigned count) {
    const auto bits = static_cast<unsigned>(peek(position_) & ((1U << count) - 1));
    position_ += count;
    return bits;
  }

  void use_codes(Lengths literals, Lengths distances) {
    literals_.build(literals, [](unsigned symbol) -> unsigned {
      if (symbol <= kEndOfBlock) return symbol == kEndOfBlock ? kEnds : 0;
      return kDistanceFollows + (symbol < 265 || symbol >= 285 ? 0 : (symbol - 261) / 4);
    });
    distances_.build(distances, [](unsigned symbol) { return symbol < 4 ? 0 : symbol / 2 - 1; });
  }

  void use_fixed_codes() {
    std::vector<uint8_t> literals(288, 8);
    std::fill(&literals[144], &literals[256], 9);
    std::fill(&literals[256], &literals[280], 7);
    use_codes(literals, std::vector<uint8_t>(32, 5));
  }

  void read_codes() {
    constexpr auto kOrder =
        std::to_array<uint8_t>({16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15});
    const size_t literal_count = take(5) + 257;
    const size_t count = literal_count + take(5) + 1;
    std::array<uint8_t, kOrder.size()> header_lengths{};
    for (const uint8_t symbol : std::span(kOrder).first(take(4) + 4)) {
      header_lengths[symbol] = static_cast<uint8_t>(take(3));
    }
    header_.build(header_lengths, [](unsigned symbol) { return symbol << kSymbolShift; });

    std::vector<uint8_t> lengths;
    while (lengths.size() < count) {
      const uint16_t entry = header_[peek(position_)];
      position_ += entry & kSkipMask;
      const auto symbol = static_cast<uint8_t>(entry >> kSymbolShift);
      if (symbol < 16) {
        lengths.push_back(symbol);
      } else if (symbol == 16 && !lengths.empty()) {
        lengths.insert(lengths.end(), 3 + take(2), uint8_t{lengths.back()});
      } else {
        lengths.insert(lengths.end(), symbol == 17 ? 3 + take(3) : 11 + take(7), 0);
      }
    }
    const Lengths all = Lengths(lengths).first(count);
    use_codes(all.first(literal_count), all.subspan(literal_count));
  }

  void skip_symbols() {
    size_t position = position_;
    for (uint16_t entry = 0; (entry & kEnds) == 0;) {
      const uint64_t bits = peek(position);
      entry = literals_[bits];
      // Looking a distance up in vain costs less than a branch that cannot be predicted.
      const unsigned distance = distances_[bits >> (entry & kSkipMask)] & kSkipMask;
      position += (entry & kSkipMask) + distance * (entry >> kSymbolShift & 1U);
    }
    position_ = position;
  }

  const char* data_;
  size_t end_;
  size_t position_ = 0;
  CodeTable header_;
  CodeTable literals_;
  CodeTable distances_;
};

}  // namespace

void leave_deflate_open(std::string& stream) {
  const size_t size = stream.size();
  stream.append(kSlack, '\0');
  BlockWalker walker({stream.data(), size});
  size_t last_block = 0;
  while (!walker.skip_block()) last_block = walker.position();
  const size_t end = walker.position();
  if (align_up(end, 8) != size * 8) fail_malformed();

  const auto keep_only = [&](size_t position, unsigned mask) {
    stream[position / 8] = static_cast<char>(static_cast<uint8_t>(stream[position / 8]) & mask);
  };
  keep_only(last_block, ~(1U << last_block % 8));
  // An empty stored block: three zero bits, zeros up to the next byte, a length and its complement.
  keep_only(end, (1U << end % 8) - 1);
  stream.resize(align_up(end + 3, 8) / 8);
  append_le(stream, uint32_t{0xFFFF0000});
}

}  // namespace pack::inline formats
