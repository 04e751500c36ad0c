#include "formats/perfdata/console_log.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/hash.h"
#include "base/text.h"
#include "formats/perfdata/packed_notes.h"

namespace pack::inline formats {
namespace {

constexpr std::string_view kMark = LINE_MARK;
// More than any line takes, even if a terminal has wrapped it.
constexpr size_t kLongestLine = 128;

struct Line {
  uint32_t number = 0;
  uint16_t recording = 0;
  uint8_t flags = 0;
  std::string part;
  bool operator==(const Line&) const = default;
};
using Lines = std::map<uint32_t, Line>;

// A line is ASCII, so without the zeros it reads the same in UTF-16, even in a log that was
// appended to in another encoding. A log need not be valid text in any.
std::string without_zeros_and_colours(std::string_view log) {
  std::string text;
  text.reserve(log.size());
  std::ranges::remove_copy(log, std::back_inserter(text), '\0');
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\x1b' && text[at + 1] == '[') {
      at = std::min(text.find_first_not_of("0123456789;:?", at + 2), text.size());
    } else {
      text[kept++] = text[at];
    }
  }
  text.resize(kept);
  return text;
}

std::optional<std::string> from_base64(std::string_view digits) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  unsigned bits = 0;
  unsigned count = 0;
  for (const char digit : digits) {
    if (digit == '\r' || digit == '\n') continue;
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    bits = bits << 6 | static_cast<unsigned>(value);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

// `text` is what follows a mark.
std::optional<Line> parse_line(std::string_view text) {
  const size_t colon = text.find(':');
  const size_t end = text.find('~');
  if (end == std::string_view::npos || colon > end) return std::nullopt;
  const std::optional<uint64_t> number = parse_number(text.substr(0, colon));
  const std::optional<std::string> bytes = from_base64(text.substr(colon + 1, end - colon - 1));
  if (!number || *number == 0 || *number > UINT32_MAX || !bytes ||
      bytes->size() <= sizeof(LineHeader) + sizeof(uint32_t)) {
    return std::nullopt;
  }
  const size_t size = bytes->size() - sizeof(uint32_t);
  std::string summed;
  append_le(summed, static_cast<uint32_t>(*number));
  summed.append(*bytes, 0, size);
  if (crc32(Bytes::borrow(summed)) != load_le<uint32_t>(*bytes, size)) return std::nullopt;
  const auto header = load_le<LineHeader>(*bytes, 0);
  return Line{static_cast<uint32_t>(*number), header.recording, header.flags,
              bytes->substr(sizeof header, size - sizeof header)};
}

// In the order in which they begin. Two recorders may have written at once.
std::vector<Lines> recordings_in(std::string_view text) {
  std::vector<Lines> recordings;
  std::map<uint16_t, size_t> latest;
  for (size_t at = 0; (at = find_bytes(text, kMark, at)) != std::string_view::npos;) {
    at += kMark.size();
    const std::optional<Line> line = parse_line(text.substr(at, kLongestLine));
    if (!line) continue;
    const auto [known, is_new] = latest.try_emplace(line->recording, recordings.size());
    if (is_new) recordings.emplace_back();
    if (recordings[known->second].try_emplace(line->number, *line).first->second == *line) continue;
    // It is of a later one that happens to have the same number.
    known->second = recordings.size();
    recordings.push_back({{line->number, *line}});
  }
  return recordings;
}

TextRecording join_lines(const Lines& lines) {
  std::string stream = "PERFILE2";
  append_le(stream, uint64_t{16});
  TextLosses losses{.lines = lines.rbegin()->first - lines.size()};
  PacketHeader counted{};
  std::string packet;
  uint64_t expected = 0;
  for (const auto& [number, line] : lines) {
    if ((line.flags & kFirstLine) != 0) {
      packet.clear();
    } else if (number != expected) {
      continue;
    }
    packet += line.part;
    const bool is_last = (line.flags & kLastLine) != 0;
    expected = is_last ? 0 : uint64_t{number} + 1;
    const std::string_view block = part_of(packet, sizeof(PacketHeader));
    if (!is_last || block.empty() || block.size() > kLargestPacked) continue;
    const auto counts = load_le<PacketHeader>(packet, 0);
    const auto count_of_flag = [&line = line](LineFlag flag) {
      return (line.flags & flag) != 0 ? 1U : 0U;
    };
    // Such a packet is of another recording.
    if (counts.samples < counted.samples + count_of_flag(kSamplePacket)) continue;
    losses.samples += counts.samples - counted.samples - count_of_flag(kSamplePacket);
    losses.vital_packets += static_cast<uint16_t>(
        unsigned{counts.vital_packets} - counted.vital_packets - count_of_flag(kVitalPacket));
    counted = counts;
    stream += packed_note(block);
  }
  return {Bytes(std::move(stream)), losses};
}

}  // namespace

std::optional<TextRecording> find_text_recording(std::string_view log) {
  const std::vector<Lines> recordings = recordings_in(without_zeros_and_colours(log));
  if (recordings.empty()) return std::nullopt;
  TextRecording last = join_lines(recordings.back());
  last.earlier = recordings.size() - 1;
  return last;
}

bool has_line_marks(std::string_view log) {
  return contains(without_zeros_and_colours(log), LINE_MARK "1:");
}

}  // namespace pack::inline formats
