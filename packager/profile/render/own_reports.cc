#include <fmt/core.h>

#include "base/text.h"
#include "formats/archive/decoder.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

bool is_folded(std::string_view text) {
  const auto is_stack = [](std::string_view line) {
    const size_t count = line.rfind(' ');
    return count != std::string_view::npos && contains(line, ";") &&
           parse_number(line.substr(count + 1));
  };
  return text.ends_with('\n') && std::ranges::all_of(split(trim(text), '\n'), is_stack);
}

}  // namespace

bool is_report(const Bytes& file) {
  const auto is_headline = [](std::string_view line) {
    return contains(line, " samples of ") || contains(line, " sample of ") ||
           contains(line, "s of waiting in ") || contains(line, "s of wall time in ");
  };
  // A pprof profile starts with its types of sample, and ours have the headline as a comment.
  if (detect_codec(file.view()) == Codec::gzip) {
    const std::string start = first_decoded_piece(file);
    if (start.starts_with(fmt::format(R"({{"meta":{{"importedFrom":"{}")", kGenerator)))
      return true;
    return start.starts_with("\x0a\x04\x08\x01\x10\x02") &&
           is_headline(decompress_if_needed(file, "the file to replace").view());
  }
  const std::string_view text = file.view();
  const bool has_account = contains(text, "%) are fully unwound and named") ||
                           contains(text, "weight) are fully unwound and named");
  if (text.starts_with(fmt::format("{{\n  \"generator\": \"{}\"", kGenerator))) return true;
  if (text.starts_with("<?xml"))
    return contains(text.substr(0, kKiB), "<svg") && is_headline(text.substr(0, 8 * kKiB));
  if (text.starts_with("<!DOCTYPE html>")) return has_account;
  return (has_account && is_headline(text.substr(0, text.find('\n')))) || is_folded(text);
}

}  // namespace pack::profile
