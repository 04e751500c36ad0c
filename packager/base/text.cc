#include "base/text.h"

#include <fmt/ranges.h>
#include <utf8.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <numeric>

#include "base/bytes.h"
#include "base/error.h"

namespace pack::inline base {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kBlanks = " \t\r\n\f\v";
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

template <typename Unit>
std::basic_string<Unit> code_units(std::string_view raw, bool is_big_endian) {
  if (raw.size() % sizeof(Unit) != 0) throw utf8::not_enough_room();
  std::basic_string<Unit> units;
  for (; !raw.empty(); raw.remove_prefix(sizeof(Unit))) {
    std::string bytes(raw.substr(0, sizeof(Unit)));
    if (is_big_endian) std::ranges::reverse(bytes);
    units += load_le<Unit>(bytes, 0);
  }
  return units;
}

// Not iconv, whose modules a static pack cannot load.
std::string as_its_mark_says(std::string_view raw, const std::string& name) {
  try {
    if (raw.starts_with("\xFF\xFE\0\0"sv) || raw.starts_with("\0\0\xFE\xFF"sv)) {
      return utf8::utf32to8(code_units<char32_t>(raw, raw[0] == '\0'));
    }
    if (raw.starts_with("\xFF\xFE") || raw.starts_with("\xFE\xFF")) {
      return utf8::utf16to8(code_units<char16_t>(raw, raw[0] == '\xFE'));
    }
    return std::string(raw);
  } catch (const utf8::exception&) {
    fail("not-text", "{} is not in the encoding that its byte-order mark says\n  save it as UTF-8",
         name);
  }
}

char lower(char c) {
  return static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
}

// Ignores case, and counts two swapped neighbours as one slip.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1;
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string decode_text(std::string_view raw, const std::string& name) {
  std::string text = as_its_mark_says(raw, name);
  while (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  // DOS tools end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) text.pop_back();
  if (contains(text, "\0"sv)) {
    fail("not-text",
         "{} is not a text file: it holds NUL bytes\n  if it is UTF-16 with no byte-order mark, "
         "save it as UTF-8",
         name);
  }
  text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  if (const auto bad = utf8::find_invalid(text.begin(), text.end()); bad != text.end()) {
    fail_at({name, static_cast<int>(std::count(text.begin(), bad, '\n')) + 1}, "not-text",
            "the byte 0x{:02x} is not UTF-8\n  save the file as UTF-8", static_cast<uint8_t>(*bad));
  }
  return text;
}

size_t utf8_length(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(text.size(), 4); ++length) {
    if (is_utf8(text.substr(0, length))) return length;
  }
  return 0;
}

bool is_utf8(std::string_view text) {
  return utf8::is_valid(text.begin(), text.end());
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

Strings words(std::string_view text) {
  Strings found;
  for (text = trim(text); !text.empty(); text = trim(text.substr(found.back().size()))) {
    found.emplace_back(text.substr(0, text.find_first_of(kBlanks)));
  }
  return found;
}

std::string join(const Strings& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string join_some(const Strings& parts, size_t most) {
  if (parts.size() <= most) return join(parts, ", ");
  const Strings first(parts.begin(), parts.begin() + static_cast<ptrdiff_t>(most));
  return fmt::format("{} and {} more", join(first, ", "), parts.size() - most);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

bool has(const Strings& list, std::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

void add_once(Strings& list, const std::string& item) {
  if (!has(list, item)) list.push_back(item);
}

std::optional<uint64_t> parse_number(std::string_view text, int base) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

uint64_t parse_size(std::string_view text) {
  const std::map<std::string, double> units{
      {"", 1},       {"b", 1},    {"k", kKiB}, {"kib", kKiB}, {"kb", 1e3}, {"m", kMiB},
      {"mib", kMiB}, {"mb", 1e6}, {"g", kGiB}, {"gib", kGiB}, {"gb", 1e9}};
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  std::string unit(trim({stop, end}));
  std::ranges::transform(unit, unit.begin(), lower);
  if (error == std::errc() && units.contains(unit)) {
    const double bytes = number * units.at(unit);
    if (bytes >= 0 && bytes < 1e19) return static_cast<uint64_t>(bytes);
  }
  fail("bad-value",
       "`{}` is not a size\n  write bytes, or a number with a unit: 512KiB, 20MiB, 1.5GB", text);
}

std::string human_size(uint64_t bytes) {
  const auto in = [&](uint64_t unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  if (bytes < kMiB) return fmt::format("{:.1f} KiB", in(kKiB));
  if (bytes < kGiB) return fmt::format("{:.1f} MiB", in(kMiB));
  return fmt::format("{:.1f} GiB", in(kGiB));
}

std::string count_of(uint64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  if (!plural.empty()) return fmt::format("{} {}", count, plural);
  return fmt::format("{} {}s", count, singular);
}

std::optional<std::string> nearest(std::string_view typed, const Strings& candidates) {
  constexpr size_t kLongestName = 256;
  if (typed.size() > kLongestName) return std::nullopt;
  std::optional<std::string> best;
  const size_t too_far = std::max<size_t>(2, typed.size() / 3) + 1;
  size_t best_distance = too_far;
  for (const std::string& candidate : candidates) {
    size_t distance = edit_distance(typed, candidate);
    if (distance >= std::max(typed.size(), candidate.size())) continue;
    const bool shortened = std::min(typed.size(), candidate.size()) >= 3 &&
                           (candidate.starts_with(typed) || typed.starts_with(candidate));
    if (shortened) distance = std::min(distance, too_far - 1);
    // Two letters are one slip away from many words, so they are rather the start of one.
    if (typed.size() == 2 && candidate.starts_with(typed)) distance = 1;
    // Of two that are equally near, the one that completes the word is likelier.
    const bool completes = best && distance == best_distance && candidate.starts_with(typed) &&
                           !best->starts_with(typed);
    if ((distance < best_distance || completes) && candidate != typed) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view typed, const Strings& candidates) {
  const auto best = nearest(typed, candidates);
  return best ? fmt::format("\n  did you mean `{}`?", *best) : "";
}

std::string suggest(std::string_view typed, const Strings& candidates) {
  std::string hint = did_you_mean(typed, candidates);
  if (!hint.empty() || candidates.empty()) return hint;
  return "\n  the choices are: " + join_some(candidates, 30);
}

size_t index_among(const Strings& choices, std::string_view typed, std::string_view what) {
  const auto found = std::ranges::find(choices, typed);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  fail("bad-value", "{} cannot be `{}`{}", what, typed, suggest(typed, choices));
}

std::string printable(std::string_view text, std::string_view keep) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const auto lead = load_le<uint8_t>(text, 0);
    const bool c1_control = length == 2 && lead == 0xC2 && load_le<uint8_t>(text, 1) < 0xA0;
    const bool control = lead < 0x20 || lead == 0x7F || c1_control;
    if (length > 0 && (!control || keep.find(text[0]) != std::string_view::npos)) {
      shown += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      shown += lead == '\n' ? "\\n" : fmt::format("\\x{:02x}", lead);
      text.remove_prefix(1);
    }
  }
  return shown;
}

// XML cannot hold most control characters even as references, nor U+FFFE and U+FFFF.
std::string xml_text(std::string_view text) {
  std::string escaped = printable(text, "\n");
  for (const auto& [from, to] : {std::pair("&", "&amp;"),
                                 {"<", "&lt;"},
                                 {">", "&gt;"},
                                 {"\"", "&quot;"},
                                 {"\n", "&#10;"},
                                 {"\xEF\xBF\xBE", "\\ufffe"},
                                 {"\xEF\xBF\xBF", "\\uffff"}}) {
    escaped = replace_all(escaped, from, to);
  }
  return escaped;
}

}  // namespace pack::inline base
