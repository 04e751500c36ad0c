#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pack::inline base {

using Strings = std::vector<std::string>;

// The one reader of text that users save. Takes UTF-8, or what a byte-order mark says, with any
// line ending; gives UTF-8 with "\n". `name` is for errors.
std::string decode_text(std::string_view raw, const std::string& name);

// The length of the valid UTF-8 character that starts `text`, or 0.
size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
// Splits at runs of blanks.
Strings words(std::string_view text);
std::string join(const Strings& parts, std::string_view separator);
// Joins the first `most` parts with commas, and counts the rest.
std::string join_some(const Strings& parts, size_t most);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool has(const Strings& list, std::string_view item);
void add_once(Strings& list, const std::string& item);

// The whole of `text` as a number, with no sign or prefix.
std::optional<uint64_t> parse_number(std::string_view text, int base = 10);
// "4096", "20MiB", "1.5 GB".
uint64_t parse_size(std::string_view text);
std::string human_size(uint64_t bytes);
// "1 file", "2 files".
std::string count_of(uint64_t count, std::string_view singular, std::string_view plural = "");

// The candidate that `typed` most likely stands for, if any is close.
std::optional<std::string> nearest(std::string_view typed, const Strings& candidates);
// "\n  did you mean `x`?", or nothing.
std::string did_you_mean(std::string_view typed, const Strings& candidates);
// The same, but lists the candidates when none is close.
std::string suggest(std::string_view typed, const Strings& candidates);

// The place of `typed` among the `choices` of a flag or key, which is `what`.
size_t index_among(const Strings& choices, std::string_view typed, std::string_view what);

// Escapes control characters and invalid UTF-8, except the characters in `keep`.
std::string printable(std::string_view text, std::string_view keep = "");
// `text` as the content of an element or attribute of XML, SVG or HTML.
std::string xml_text(std::string_view text);

}  // namespace pack::inline base
