#include "symbols/lookup/jit_map.h"

#include <tuple>

#include "base/text.h"

namespace pack::symbols {

JitMap::JitMap(std::string_view text) {
  std::vector<RangeMap<std::string>::Range> ranges;
  for (std::string_view line : split(text, '\n')) {
    const auto next_number = [&] {
      line = trim(line);
      const std::string_view field = line.substr(0, line.find_first_of(" \t"));
      line.remove_prefix(field.size());
      return parse_number(field.substr(field.starts_with("0x") ? 2 : 0), 16);
    };
    const std::optional<uint64_t> start = next_number();
    const std::optional<uint64_t> size = next_number();
    if (start && size && !trim(line).empty()) {
      ranges.push_back({*start, *start + *size, std::string(trim(line))});
    }
  }
  // A compiler lists a function again each time it compiles it.
  std::ranges::sort(ranges, {},
                    [](const auto& range) { return std::tie(range.value, range.start); });
  std::vector<RangeMap<std::string>::Range> joined;
  for (auto& range : ranges) {
    if (!joined.empty() && joined.back().value == range.value && range.start <= joined.back().end) {
      joined.back().end = std::max(joined.back().end, range.end);
    } else {
      joined.push_back(std::move(range));
    }
  }
  functions_ = RangeMap<std::string>(std::move(joined));
}

JitMap JitMap::read(const fs::path& file) {
  const Bytes raw = read_file(file);
  // Runtimes write names as the bytes that they are, so only what an editor marked must be text.
  const bool is_marked = raw.view().starts_with("\xEF\xBB") || raw.view().starts_with("\xFF\xFE") ||
                         raw.view().starts_with("\xFE\xFF");
  return is_marked ? JitMap(decode_text(raw.view(), file)) : JitMap(raw.view());
}

JitMap::Match JitMap::find(uint64_t address) const {
  Match match;
  functions_.for_each_at(address, [&](const auto& function) {
    match.is_ambiguous = !match.name.empty() && match.name != function.value;
    match.name = match.is_ambiguous ? "" : function.value;
    return !match.is_ambiguous;
  });
  return match;
}

}  // namespace pack::symbols
