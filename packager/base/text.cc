#include "base/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <locale>
#include <numeric>

#include "base/bytes.h"
#include "base/error.h"

namespace pack {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kBlanks = " \t\r\n\f\v";
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

const char* utf16_flavour(std::string_view raw) {
  if (raw.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (raw.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (raw.size() < 4) return nullptr;
  if (raw[0] != 0 && raw[1] == 0 && raw[2] != 0 && raw[3] == 0) return "UTF-16LE";
  if (raw[0] == 0 && raw[1] != 0 && raw[2] == 0 && raw[3] != 0) return "UTF-16BE";
  return nullptr;
}

// Not iconv, whose modules a static pack cannot load.
std::string from_utf16(std::string_view raw, std::string_view flavour, const std::string& name) {
  std::u16string units(raw.size() / 2, u'\0');
  for (size_t i = 0; i < units.size(); ++i) {
    const auto unit = load_le<uint16_t>(raw, 2 * i);
    units[i] = flavour == "UTF-16LE" ? unit : __builtin_bswap16(unit);
  }
  std::u8string text(units.size() * 3, u8'\0');
  std::mbstate_t state{};
  const char16_t* in = units.data();
  char8_t* out = text.data();
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, in, in + units.size(), in, out, out + text.size(), out);
  if (const auto done = static_cast<size_t>(in - units.data()) * 2; done != raw.size()) {
    fail("{} starts as UTF-16 but is broken at byte {}\n  save it as UTF-8", name, done);
  }
  return {text.data(), out};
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
  const char* flavour = utf16_flavour(raw);
  std::string text = flavour != nullptr ? from_utf16(raw, flavour, name) : std::string(raw);
  while (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  // DOS tools end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) text.pop_back();
  if (contains(text, "\0"sv)) fail("{} is not a text file: it holds NUL bytes", name);
  if (!contains(text, "\r")) return text;
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

size_t utf8_length(std::string_view text) {
  const auto byte = [&](size_t i) { return load_le<uint8_t>(text, i); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return text.empty() ? 0 : 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2 + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xE0 && byte(1) < 0xA0) || (lead == 0xF0 && byte(1) < 0x90);
  const bool no_character = (lead == 0xED && byte(1) >= 0xA0) || (lead == 0xF4 && byte(1) >= 0x90);
  return overlong || no_character ? 0 : length;
}

bool is_utf8(std::string_view text) {
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = utf8_length(text);
    if (length == 0) return false;
  }
  return true;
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
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += separator;
    text += parts[i];
  }
  return text;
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
  struct Unit {
    std::string_view name;
    double bytes;
  };
  constexpr auto kUnits = std::to_array<Unit>({{"", 1},
                                               {"b", 1},
                                               {"k", kKiB},
                                               {"kib", kKiB},
                                               {"kb", 1e3},
                                               {"m", kMiB},
                                               {"mib", kMiB},
                                               {"mb", 1e6},
                                               {"g", kGiB},
                                               {"gib", kGiB},
                                               {"gb", 1e9}});
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  std::string unit(trim({stop, end}));
  std::ranges::transform(unit, unit.begin(), lower);
  for (const Unit& candidate : kUnits) {
    const double bytes = number * candidate.bytes;
    if (error == std::errc() && candidate.name == unit && bytes >= 0 && bytes < 1e19) {
      return static_cast<uint64_t>(bytes);
    }
  }
  fail("`{}` is not a size\n  write bytes, or a number with a unit: 512KiB, 20MiB, 1.5GB", text);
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
    if (distance < best_distance && candidate != typed) {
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

}  // namespace pack
