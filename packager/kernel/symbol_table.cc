#include "kernel/symbol_table.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace pack {
namespace {

bool is_code(const KernelSymbol& symbol) {
  return symbol.type == 't' || symbol.type == 'T';
}

}  // namespace

KernelSymbols::KernelSymbols(std::vector<KernelSymbol> symbols) {
  uint64_t lowest = UINT64_MAX;
  for (const KernelSymbol& symbol : symbols) {
    if (symbol.name == "_stext") text_start_ = symbol.address;
    if (symbol.name == "_text" || symbol.name == "_stext" || symbol.name == "_start") {
      lowest = std::min(lowest, symbol.address);
    }
  }
  if (lowest == 0 || lowest == UINT64_MAX) return;
  if (text_start_ == 0) text_start_ = lowest;
  std::erase_if(symbols, [&](const KernelSymbol& symbol) {
    const bool absolute = (symbol.type == 'a' || symbol.type == 'A') && symbol.name != "_text";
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
  for (const std::string_view line : split(text, '\n')) {
    const Strings fields = words(line);
    if (fields.size() != 3 || fields[1].size() != 1) continue;
    if (const auto address = parse_number(fields[0], 16)) {
      symbols.push_back({*address, fields[1][0], fields[2]});
    }
  }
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
  std::unordered_map<std::string_view, uint64_t> offsets;
  for (const KernelSymbol& symbol : symbols_) {
    if (symbol.type == 'T') offsets.emplace(symbol.name, symbol.address - text_start_);
  }
  size_t shared = 0;
  for (const KernelSymbol& symbol : other.symbols_) {
    const auto twin = symbol.type == 'T' ? offsets.find(symbol.name) : offsets.end();
    if (twin == offsets.end()) continue;
    if (twin->second != symbol.address - other.text_start_) return symbol.name;
    ++shared;
  }
  // A list that is cut short agrees as far as it goes, and then misnames all the rest.
  if (shared * 10 >= offsets.size() * 9) return std::nullopt;
  const auto last = std::find_if(symbols_.rbegin(), symbols_.rend(), is_code);
  return last->name;
}

}  // namespace pack
