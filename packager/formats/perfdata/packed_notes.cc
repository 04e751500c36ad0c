#include "formats/perfdata/packed_notes.h"

#include <linux/perf_event.h>
#include <lz4.h>

namespace pack::inline formats {

std::optional<std::string_view> data_of_note(std::string_view body, std::string_view kind) {
  constexpr std::string_view kMark = NOTE_MARK;
  if (body.size() < sizeof(DataNote) || kMark.size() + kind.size() >= sizeof(DataNote) ||
      !body.starts_with(kMark) || !body.substr(kMark.size()).starts_with(kind) ||
      body[kMark.size() + kind.size()] != '\0') {
    return std::nullopt;
  }
  return body.substr(sizeof(DataNote));
}

std::string packed_note(std::string_view block) {
  std::string body = NOTE_MARK "packed";
  body.resize(sizeof(DataNote));
  append_le(body, static_cast<uint16_t>(block.size()));
  body += block;
  std::string record;
  append_le(record,
            perf_event_header{NOTE_RECORD, 0,
                              static_cast<uint16_t>(sizeof(perf_event_header) + body.size())});
  return record + body;
}

std::optional<Bytes> NoteUnpacker::unpack(std::string_view data) {
  data = part_of(data, sizeof(uint16_t), load_le<uint16_t>(data, 0));
  const auto header = load_le<PackedHeader>(data, 0);
  const uint16_t number = header.key;
  const std::string_view block = part_of(data, sizeof header);
  Key& key = keys_[number % kKeyPlaces];
  const bool has_key = header.kind == kPackedAfterKey;
  if (block.empty() || (has_key && key.number != number)) return std::nullopt;
  room_.resize(UINT16_MAX);
  const int size = LZ4_decompress_safe_usingDict(
      block.data(), room_.data(), static_cast<int>(block.size()), static_cast<int>(room_.size()),
      key.records.data(), has_key ? static_cast<int>(key.records.size()) : 0);
  if (size < 0) return std::nullopt;
  Bytes records(room_.substr(0, static_cast<size_t>(size)));
  if (header.kind == kPackedKey) key = {number, records};
  return records;
}

}  // namespace pack::inline formats
