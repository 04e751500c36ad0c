#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace pack::inline formats {

// What a console did to the lines of `pack-record --text`.
struct TextLosses {
  // Missing or damaged, with no second copy.
  uint64_t lines = 0;
  uint64_t samples = 0;
  // Packets that held something other than a sample, such as a mapping.
  uint64_t vital_packets = 0;
};

struct TextRecording {
  // As perf would have written it to a pipe.
  Bytes stream;
  TextLosses losses;
  // How many recordings came before it in the log.
  size_t earlier = 0;
};

// The last recording in a log, whatever else is in there; nothing if it has no whole line of one.
std::optional<TextRecording> find_text_recording(std::string_view log);
// Whether it has what looks like the start of such a line.
bool has_line_marks(std::string_view log);

}  // namespace pack::inline formats
