#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "formats/perfdata/recorder_protocol.h"

namespace pack::inline formats {

// The bytes of a data note of that kind; nothing if `body` is of any other note.
std::optional<std::string_view> data_of_note(std::string_view body, std::string_view kind);
// The whole record of the note that holds `block`, which starts with its `PackedHeader`.
std::string packed_note(std::string_view block);

// Unpacks the packed notes of one recording, in their order. See recorder_protocol.h.
class NoteUnpacker {
 public:
  // Nothing if `data` is damaged, or its key is missing.
  std::optional<Bytes> unpack(std::string_view data);

 private:
  struct Key {
    std::optional<uint16_t> number;
    Bytes records;
  };

  std::array<Key, kKeyPlaces> keys_;
  std::string room_;
};

}  // namespace pack::inline formats
