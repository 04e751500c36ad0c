#include "formats/perfdata/mangling.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

// A console may have printed this much before the recording.
constexpr size_t kLongestPreamble = 4 * kMiB;
constexpr size_t kExamined = 256 * kKiB;

size_t occurrences(std::string_view data, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = data.find(part, at)) != std::string_view::npos; at += part.size()) {
    ++count;
  }
  return count;
}

// Binary data has bytes above 127 that are no UTF-8, unless each has been made a character.
bool was_made_utf8(std::string_view data) {
  size_t wide = 0;
  for (size_t size = 0; data.size() > 4; data.remove_prefix(size)) {
    size = static_cast<unsigned char>(data[0]) < 0x80 ? 1 : utf8_length(data);
    if (size == 0) return false;
    wide += size > 1 ? 1 : 0;
  }
  return wide >= 8;
}

}  // namespace

void refuse_if_mangled(std::string_view file, const std::string& name) {
  const std::string_view start = file.substr(0, kLongestPreamble);
  const std::string_view data = part_of(file, find_bytes(start, "PERFILE2"), kExamined);
  const size_t line_ends = occurrences(data, "\n");
  const char* cause = nullptr;
  if (data.empty() && contains(start, "P\0E\0R\0F\0I\0L\0E\0002"sv)) {
    cause = "was saved as UTF-16 text, as by `>` in Windows PowerShell";
  } else if (was_made_utf8(data)) {
    cause = "was saved as UTF-8 text, as by `>` in PowerShell before 7.4";
  } else if (line_ends > 0 && occurrences(data, "\r\n") == line_ends) {
    cause = "went through a terminal or was copied as text, which changed its line ends";
  }
  if (cause == nullptr) return;
  fail("mangled-recording",
       "{} is a binary recording that {}\n  record again with `pack-record --text`, which survives "
       "that; or keep the bytes as they are, with `cmd /c \"... > perf.data\"` or `ssh -T`",
       name, cause);
}

}  // namespace pack::inline formats
