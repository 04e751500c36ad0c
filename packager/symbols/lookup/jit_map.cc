#include "symbols/lookup/jit_map.h"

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
  functions_ = RangeMap<std::string>(std::move(ranges));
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
