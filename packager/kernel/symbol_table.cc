#include "kernel/symbol_table.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace pack {
namespace {

bool marks_start(const KernelSymbol& symbol) {
  return symbol.name == "_text" || symbol.name == "_stext" || symbol.name == "_start";
}

// In the text of the table, it would be lost, or read as other symbols.
bool fits_no_line(const KernelSymbol& symbol) {
  const auto is_blank = [](char c) { return static_cast<unsigned char>(c) <= ' '; };
  return symbol.name.empty() || is_blank(symbol.type) || std::ranges::any_of(symbol.name, is_blank);
}

bool is_code(const KernelSymbol& symbol) {
  return symbol.type == 't' || symbol.type == 'T';
}

std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  const char* const start = std::ranges::find_if_not(line, is_blank);
  const char* const end = std::find_if(start, line.end(), is_blank);
  line = {end, line.end()};
  return {start, end};
}

}  // namespace

void for_each_kallsyms_line(std::string_view text,
                            const std::function<void(const KallsymsLine&)>& visit) {
  for (std::string_view line : split(text, '\n')) {
    const std::optional<uint64_t> address = parse_number(take_word(line), 16);
    const std::string_view type = take_word(line);
    const std::string_view name = take_word(line);
    const std::string_view module = take_word(line);
    if (!address || type.size() != 1 || name.empty() || !take_word(line).empty()) continue;
    if (module.empty()) {
      visit({*address, type[0], name, ""});
    } else if (module.size() > 2 && module.starts_with('[') && module.ends_with(']')) {
      visit({*address, type[0], name, module.substr(1, module.size() - 2)});
    }
  }
}

bool marks_section(std::string_view name) {
  return name.ends_with("text_start") || name.ends_with("text_end") || name == "_text" ||
         name == "_stext" || name == "_sinittext" || name.ends_with("text_begin");
}

KernelSymbols::KernelSymbols(std::vector<KernelSymbol> symbols) {
  std::erase_if(symbols, fits_no_line);
  uint64_t lowest = UINT64_MAX;
  for (const KernelSymbol& symbol : symbols) {
    if (symbol.name == "_stext") text_start_ = symbol.address;
    if (marks_start(symbol)) lowest = std::min(lowest, symbol.address);
  }
  if (lowest == 0 || lowest == UINT64_MAX) return;
  if (text_start_ == 0) text_start_ = lowest;
  std::erase_if(symbols, [&](const KernelSymbol& symbol) {
    const bool absolute = (symbol.type == 'a' || symbol.type == 'A') && !marks_start(symbol);
    return symbol.address < lowest || absolute || symbol.name.starts_with('$') ||
           symbol.name.starts_with(".L");
  });
  if (!std::ranges::is_sorted(symbols, {}, &KernelSymbol::address)) {
    std::ranges::stable_sort(symbols, {}, &KernelSymbol::address);
  }
  symbols_ = std::move(symbols);
}

KernelSymbols KernelSymbols::parse(std::string_view text) {
  std::vector<KernelSymbol> symbols;
  for_each_kallsyms_line(text, [&](const KallsymsLine& line) {
    if (line.module.empty()) symbols.push_back({line.address, line.type, std::string(line.name)});
  });
  return KernelSymbols(std::move(symbols));
}

KernelSymbols KernelSymbols::from_elf(const ElfFile& vmlinux) {
  std::vector<KernelSymbol> symbols;
  vmlinux.for_each_symbol([&](const ElfSymbol& symbol) {
    char type = symbol.is_global ? 'D' : 'd';
    if (symbol.in_code) type = symbol.is_global ? 'T' : 't';
    if (symbol.in_code && symbol.is_weak) type = 'W';
    symbols.push_back({symbol.address, type, std::string(symbol.name)});
  });
  return KernelSymbols(std::move(symbols));
}

KernelSymbols KernelSymbols::moved_to(uint64_t text_start) const {
  KernelSymbols moved = *this;
  for (KernelSymbol& symbol : moved.symbols_) symbol.address += text_start - text_start_;
  moved.text_start_ = text_start;
  return moved;
}

std::string KernelSymbols::text() const {
  std::string text;
  for (const KernelSymbol& symbol : symbols_) {
    text += fmt::format("{:016x} {} {}\n", symbol.address, symbol.type, symbol.name);
  }
  return text;
}

Strings KernelSymbols::names_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &KernelSymbol::address);
  Strings names;
  for (auto it = after; it != symbols_.begin() && (it - 1)->address == (after - 1)->address; --it) {
    names.push_back((it - 1)->name);
  }
  return names;
}

std::optional<std::string> KernelSymbols::disagreement(const KernelSymbols& other) const {
  // A name can occur twice.
  std::unordered_multimap<std::string_view, uint64_t> offsets;
  for (const KernelSymbol& symbol : symbols_) {
    if (symbol.type == 'T') offsets.emplace(symbol.name, symbol.address - text_start_);
  }
  size_t shared = 0;
  for (const KernelSymbol& symbol : other.symbols_) {
    if (symbol.type != 'T') continue;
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
  const auto last = std::find_if(symbols_.rbegin(), symbols_.rend(), is_code);
  return last != symbols_.rend() ? last->name : "_stext";
}

}  // namespace pack
