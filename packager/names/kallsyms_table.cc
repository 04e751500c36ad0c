#include "names/kallsyms_table.h"

#include "kernel/symbol_table.h"

namespace pack {
KallsymsTable::KallsymsTable(Bytes text) : text_(std::move(text)) {
  for_each_kallsyms_line(text_.view(), [&](const KallsymsLine& line) {
    if (line.address == 0 || line.name.starts_with('$') || line.name.starts_with(".L")) return;
    symbols_.push_back({line.address, contains("tTwW", {&line.type, 1}), line.name, line.module});
  });
  if (!std::ranges::is_sorted(symbols_, {}, &Symbol::address)) {
    std::ranges::stable_sort(symbols_, {}, &Symbol::address);
  }
  text_start_ = address_of("_stext").value_or(0);
  if (!empty()) find_ranges();
}

void KallsymsTable::find_ranges() {
  const uint64_t text_end = address_of("_etext").value_or(0);
  const uint64_t init_start = address_of("_sinittext").value_or(0);
  const uint64_t init_end = address_of("_einittext").value_or(0);
  std::vector<Range> ranges;
  for (auto next = symbols_.begin(); next != symbols_.end();) {
    // Of several names for one address, perf shows the last.
    const Symbol* chosen = &*next;
    for (; next != symbols_.end() && next->address == chosen->address; ++next) {
      if (next->is_code && (!marks_section(next->name) || !chosen->is_code)) chosen = &*next;
    }
    const uint64_t start = chosen->address;
    const bool has_next = next != symbols_.end();
    const bool is_followed = has_next && next->module == chosen->module;
    uint64_t end = has_next ? next->address : UINT64_MAX;
    if (chosen->module.empty()) {
      const bool in_text = start >= text_start_ && (start < text_end || text_end == 0);
      if (!is_followed || !(in_text || (start >= init_start && start < init_end))) continue;
    } else if (chosen->module == "bpf" || chosen->module.starts_with("__builtin__")) {
      // These come and go, and the recording has its own list.
      continue;
    } else if (!is_followed || !next->is_code) {
      end = std::min(end, align_up(start + 1, 4 * kKiB));
    }
    if (chosen->is_code) ranges.push_back({start, end, chosen});
  }
  code_ = RangeMap<const Symbol*>(std::move(ranges));
}

std::optional<uint64_t> KallsymsTable::address_of(std::string_view name) const {
  const auto found = std::ranges::find(symbols_, name, &Symbol::name);
  return found != symbols_.end() ? std::optional(found->address) : std::nullopt;
}

std::optional<uint64_t> KallsymsTable::start_of_module(std::string_view name) const {
  const auto found = std::ranges::find_if(
      symbols_, [&](const Symbol& symbol) { return symbol.is_code && symbol.module == name; });
  return found != symbols_.end() ? std::optional(found->address) : std::nullopt;
}

bool KallsymsTable::is_same_kernel(const KallsymsTable& other) const {
  size_t compared = 0;
  size_t agreeing = 0;
  for (const Range& range : code_.ranges()) {
    if (!range.value->module.empty()) continue;
    ++compared;
    const auto twins = std::ranges::equal_range(
        other.symbols_, range.start - text_start_ + other.text_start_, {}, &Symbol::address);
    if (std::ranges::count(twins, range.value->name, &Symbol::name) > 0) ++agreeing;
  }
  // The kernel leaves a few of vmlinux's symbols out of its own list.
  return agreeing * 100 >= compared * 98;
}

}  // namespace pack
