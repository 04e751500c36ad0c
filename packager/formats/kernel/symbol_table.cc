#include "formats/kernel/symbol_table.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace pack::inline formats {
namespace {

bool marks_start(const KernelSymbol& symbol) {
  return symbol.name == "_text" || symbol.name == "_stext" || symbol.name == "_start";
}

// In the text of the table, it would be lost, or read as other symbols.
bool fits_no_line(const KernelSymbol& symbol) {
  const auto is_blank = [](char c) { return static_cast<unsigned char>(c) <= ' '; };
  return symbol.name.empty() || is_blank(symbol.type) || std::ranges::any_of(symbol.name, is_blank);
}

std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  const char* const start = std::ranges::find_if_not(line, is_blank);
  const char* const end = std::find_if(start, line.end(), is_blank);
  line = {end, line.end()};
  return {start, end};
}

constexpr char kBroken = '?';

std::optional<KernelSymbol> parse_line(std::string_view line) {
  const std::optional<uint64_t> address = parse_number(take_word(line), 16);
  const std::string_view type = take_word(line);
  const std::string_view name = take_word(line);
  const std::string_view module = take_word(line);
  const bool is_whole = address && type.size() == 1 && !name.empty() && !contains(name, "[") &&
                        take_word(line).empty();
  if (!is_whole) return std::nullopt;
  if (module.empty()) return KernelSymbol{*address, type[0], std::string(name)};
  if (module.size() <= 2 || !module.starts_with('[') || !module.ends_with(']')) return std::nullopt;
  return KernelSymbol{*address, type[0], std::string(name),
                      std::string(module.substr(1, module.size() - 2))};
}

// If its address is broken too, it may have started anywhere in the symbol before it.
std::optional<KernelSymbol> stand_in_for(std::string_view line, const KernelSymbol& before) {
  const std::string start = fmt::format("{:x}", before.address).substr(0, 4);
  if (!line.starts_with(start.substr(0, 2)) && !contains(line, start)) return std::nullopt;
  const uint64_t address = parse_number(take_word(line), 16).value_or(0);
  const bool is_near = address >> 32 == before.address >> 32;
  return KernelSymbol{is_near ? address : before.address + 1, kBroken, "?", before.module};
}

}  // namespace

std::vector<KernelSymbol> parse_kallsyms(std::string_view text) {
  std::vector<KernelSymbol> symbols;
  for (const std::string_view line : split(text, '\n')) {
    std::optional<KernelSymbol> symbol = parse_line(line);
    if (!symbol && !symbols.empty() && symbols.back().address != 0) {
      symbol = stand_in_for(line, symbols.back());
    }
    if (symbol) symbols.push_back(std::move(*symbol));
  }
  return symbols;
}

bool marks_section(std::string_view name) {
  return name.ends_with("text_start") || name.ends_with("text_end") || name == "_text" ||
         name == "_stext" || name == "_sinittext" || name.ends_with("text_begin");
}

KallsymsTable::KallsymsTable(std::vector<KernelSymbol> symbols) {
  for (const KernelSymbol& symbol : symbols) {
    if (marks_start(symbol)) lowest_ = std::min(lowest_, symbol.address);
  }
  if (lowest_ == 0 || lowest_ == UINT64_MAX) return;
  std::erase_if(symbols, [](const KernelSymbol& symbol) {
    return symbol.address == 0 || fits_no_line(symbol) || symbol.is_label();
  });
  if (!std::ranges::is_sorted(symbols, {}, &KernelSymbol::address)) {
    std::ranges::stable_sort(symbols, {}, &KernelSymbol::address);
  }
  symbols_ = std::move(symbols);
  text_start_ = address_of("_stext").value_or(lowest_);
  text_end_ = address_of("_etext").value_or(UINT64_MAX);
  init_start_ = address_of("_sinittext").value_or(0);
  init_end_ = address_of("_einittext").value_or(0);
}

KallsymsTable KallsymsTable::from_elf(const ElfFile& vmlinux) {
  std::vector<KernelSymbol> symbols;
  vmlinux.for_each_symbol([&](const ElfSymbol& symbol) {
    char type = symbol.is_global ? 'D' : 'd';
    if (symbol.in_code) type = symbol.is_global ? 'T' : 't';
    if (symbol.in_code && symbol.is_weak) type = 'W';
    symbols.push_back({symbol.address, type, std::string(symbol.name)});
  });
  return KallsymsTable(std::move(symbols));
}

std::optional<uint64_t> KallsymsTable::address_of(std::string_view name) const {
  const auto found = std::ranges::find(symbols_, name, &KernelSymbol::name);
  return found != symbols_.end() ? std::optional(found->address) : std::nullopt;
}

std::optional<uint64_t> KallsymsTable::start_of_module(std::string_view name) const {
  const auto found = std::ranges::find_if(symbols_, [&](const KernelSymbol& symbol) {
    return symbol.is_code() && symbol.module == name;
  });
  return found != symbols_.end() ? std::optional(found->address) : std::nullopt;
}

std::vector<ListedModule> KallsymsTable::modules() const {
  std::vector<ListedModule> modules;
  for (const KernelSymbol& symbol : symbols_) {
    if (!symbol.is_code() || !symbol.is_of_a_module()) continue;
    if (modules.empty() || modules.back().name != symbol.module) {
      modules.push_back({symbol.module, symbol.address});
    }
    modules.back().size = align_up(symbol.address + 1, 4 * kKiB) - modules.back().start;
  }
  return modules;
}

bool KallsymsTable::has_broken_lines() const {
  return std::ranges::find(symbols_, "?", &KernelSymbol::name) != symbols_.end();
}

KallsymsTable KallsymsTable::mended_by(const KallsymsTable& whole) const {
  const auto has_twin = [](const KallsymsTable& table, uint64_t address, std::string_view name) {
    return std::ranges::any_of(table.symbols_at(address), [&](const KernelSymbol& twin) {
      return twin.address == address && twin.name != "?" && (name.empty() || twin.name == name);
    });
  };
  const uint64_t slide = text_start_ - whole.text_start_;
  std::vector<KernelSymbol> lost;
  std::unordered_set<std::string_view> lost_names;
  for (const KernelSymbol& symbol : whole.symbols_) {
    if (!symbol.is_code() || !whole.is_proper(symbol) ||
        has_twin(*this, symbol.address + slide, symbol.name)) {
      continue;
    }
    lost.emplace_back(symbol).address += slide;
    lost_names.insert(symbol.name);
  }
  // Of several names for one address the last is shown, which is thus still this list's own.
  for (const KernelSymbol& symbol : symbols_) {
    const uint64_t there = symbol.address - slide;
    const bool is_garbled =
        is_proper(symbol) && !has_twin(whole, there, symbol.name) &&
        (symbol.type == kBroken || has_twin(whole, there, "") || lost_names.contains(symbol.name));
    if (!is_garbled) lost.push_back(symbol);
  }
  return KallsymsTable(std::move(lost));
}

// Those that start at `address`, or else at the nearest one below it.
std::span<const KernelSymbol> KallsymsTable::symbols_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &KernelSymbol::address);
  auto first = after;
  while (first != symbols_.begin() && (first - 1)->address == (after - 1)->address) --first;
  return {first, after};
}

const KernelSymbol* KallsymsTable::find(uint64_t address) const {
  const std::span<const KernelSymbol> twins = symbols_at(address);
  // Of several names for one address, perf shows the last. But `memcpy` goes before `__pi_memcpy`.
  const KernelSymbol* chosen = nullptr;
  for (const KernelSymbol& symbol : twins) {
    const bool is_second_name = marks_section(symbol.name) || is_module_entry(symbol.name);
    const bool is_internal = chosen != nullptr && symbol.name.starts_with('_') &&
                             !chosen->name.starts_with('_') && !marks_section(chosen->name) &&
                             !is_module_entry(chosen->name) && chosen->name != "?";
    if (symbol.is_code() && (chosen == nullptr || !(is_second_name || is_internal)))
      chosen = &symbol;
  }
  if (chosen == nullptr) return nullptr;
  const uint64_t start = chosen->address;
  const KernelSymbol* next = &twins.back() != &symbols_.back() ? &twins.back() + 1 : nullptr;
  const bool is_followed = next != nullptr && next->module == chosen->module;
  if (chosen->module.empty()) {
    const bool in_text =
        (start >= text_start_ && start < text_end_) || (start >= init_start_ && start < init_end_);
    // No function is that long, so either padding follows it, or the list has lost some lines.
    const bool is_past_end =
        is_followed && next->address - start > 128 * kKiB && address - start > 4 * kKiB;
    return is_followed && in_text && !is_past_end ? chosen : nullptr;
  }
  if (!chosen->is_of_a_module()) return nullptr;
  // A module's last function is believed to the end of its page.
  return (is_followed && next->is_code()) || address < align_up(start + 1, 4 * kKiB) ? chosen
                                                                                     : nullptr;
}

bool KallsymsTable::is_proper(const KernelSymbol& symbol) const {
  const bool absolute = (symbol.type == 'a' || symbol.type == 'A') && !marks_start(symbol);
  return symbol.module.empty() && symbol.address >= lowest_ && !absolute;
}

size_t KallsymsTable::size() const {
  return static_cast<size_t>(std::ranges::count_if(symbols_, [&](const KernelSymbol& symbol) {
    return is_proper(symbol) && symbol.name != "?";
  }));
}

KallsymsTable KallsymsTable::moved_to(uint64_t text_start) const {
  std::vector<KernelSymbol> moved;
  for (const KernelSymbol& symbol : symbols_) {
    if (is_proper(symbol)) moved.emplace_back(symbol).address += text_start - text_start_;
  }
  return KallsymsTable(std::move(moved));
}

std::string KallsymsTable::text() const {
  std::string text;
  for (const KernelSymbol& symbol : symbols_) {
    if (!is_proper(symbol)) continue;
    text += fmt::format("{:016x} {} {}\n", symbol.address, symbol.type, symbol.name);
  }
  return text;
}

Strings KallsymsTable::names_at(uint64_t address) const {
  Strings names;
  for (const KernelSymbol& symbol : symbols_at(address)) {
    if (is_proper(symbol)) names.insert(names.begin(), symbol.name);
  }
  return names;
}

bool KallsymsTable::is_same_kernel(const KallsymsTable& other) const {
  size_t compared = 0;
  size_t agreeing = 0;
  for (const KernelSymbol& symbol : symbols_) {
    if (!symbol.module.empty() || find(symbol.address) != &symbol) continue;
    ++compared;
    const uint64_t there = symbol.address - text_start_ + other.text_start_;
    const auto is_twin = [&](const KernelSymbol& twin) {
      return twin.address == there && twin.name == symbol.name;
    };
    if (std::ranges::any_of(other.symbols_at(there), is_twin)) ++agreeing;
  }
  // The kernel leaves a few of vmlinux's symbols out of its own list.
  return agreeing * 100 >= compared * 98;
}

std::optional<std::string> KallsymsTable::disagreement(const KallsymsTable& other) const {
  // A name can occur twice.
  std::unordered_multimap<std::string_view, uint64_t> offsets;
  for (const KernelSymbol& symbol : symbols_) {
    if (symbol.type == 'T' && is_proper(symbol))
      offsets.emplace(symbol.name, symbol.address - text_start_);
  }
  size_t shared = 0;
  for (const KernelSymbol& symbol : other.symbols_) {
    if (symbol.type != 'T' || !other.is_proper(symbol)) continue;
    const auto [first, last] = offsets.equal_range(symbol.name);
    if (first == last) continue;
    const uint64_t offset = symbol.address - other.text_start_;
    if (std::none_of(first, last, [&](const auto& twin) { return twin.second == offset; })) {
      return symbol.name;
    }
    ++shared;
  }
  // A list that is cut short agrees as far as it goes, and then misnames all the rest.
  if (shared * 10 >= offsets.size() * 9) return std::nullopt;
  const auto last = std::find_if(
      symbols_.rbegin(), symbols_.rend(),
      [&](const KernelSymbol& symbol) { return symbol.is_code() && is_proper(symbol); });
  return last != symbols_.rend() ? last->name : "_stext";
}

}  // namespace pack::inline formats
