#include "symbols/lookup/functions.h"

#include <tuple>

#include "formats/elf/layout.h"
#include "formats/elf/unwind_tables.h"
#include "formats/kernel/symbol_table.h"
#include "symbols/lookup/stubs.h"

namespace pack::symbols {
namespace {

struct Candidate {
  ElfSymbol symbol;
  // How far it can reach if it has no size.
  uint64_t limit;
};

// Of several names for one address, this picks the one that a programmer calls: `write` before
// `__write` and `__GI___libc_write`, and `free` before `cfree`.
bool comes_first(const Candidate& a, const Candidate& b) {
  if (a.symbol.address != b.symbol.address) return a.symbol.address < b.symbol.address;
  const auto rank = [](const ElfSymbol& symbol) {
    // Its short name would make a function of the vDSO look like the C library's, which calls it.
    const bool is_of_vdso = symbol.name.starts_with("__vdso_");
    const size_t underscores = is_of_vdso ? 0 : symbol.name.find_first_not_of('_');
    const size_t length = std::min(symbol.name.find('@'), symbol.name.size());
    const bool is_old_version = length < symbol.name.size() && !contains(symbol.name, "@@");
    // Among internal names the longest says most, and is the one that perf shows.
    return std::tuple(symbol.size == 0, is_module_entry(symbol.name), underscores > 0,
                      is_old_version, !symbol.is_global && !symbol.is_weak, symbol.is_weak,
                      underscores, underscores == 0 ? length : ~length);
  };
  return rank(a.symbol) < rank(b.symbol);
}

void add_candidates(const ElfFile& file, bool dynamic, std::vector<Candidate>& candidates) {
  const std::vector<uint64_t> addresses = section_addresses(file);
  file.for_each_symbol(
      [&](ElfSymbol symbol) {
        if (!symbol.in_code || symbol.name.starts_with('$') || symbol.name.starts_with(".L")) {
          return;
        }
        if (file.is_relocatable()) symbol.address += addresses[symbol.section];
        // Among exported names, the next one says nothing of where this one ends.
        const uint64_t limit =
            dynamic ? 0 : addresses[symbol.section] + file.sections()[symbol.section].size;
        candidates.push_back({symbol, limit});
      },
      dynamic);
}

// Linkers mark the bounds of sections with symbols that name no code.
bool is_marker(const ElfSymbol& symbol) {
  return !symbol.is_function &&
         (symbol.name.starts_with("__start_") || symbol.name.starts_with("__stop_") ||
          symbol.name.ends_with("etext"));
}

}  // namespace

Functions functions_of(const std::vector<ElfFile>& files, const ElfFile* code, const GoTable* go) {
  std::vector<Candidate> candidates;
  for (const bool dynamic : {false, true}) {
    const size_t named = candidates.size();
    for (const ElfFile& file : files) {
      if (candidates.size() == named) add_candidates(file, dynamic, candidates);
    }
  }
  if (go != nullptr && std::ranges::none_of(files, &ElfFile::has_symbol_table)) {
    for (const GoFunction& function : go->functions()) {
      candidates.push_back({{function.name, function.start, function.end - function.start}, 0});
    }
  }
  std::ranges::stable_sort(candidates, comes_first);

  std::vector<Function> functions;
  uint64_t covered = 0;
  const auto entries = code != nullptr ? starts_of_unwind_entries(*code) : std::vector<uint64_t>();
  for (auto it = candidates.begin(); it != candidates.end();) {
    const auto& [symbol, limit] = *it;
    const uint64_t start = symbol.address;
    it = std::find_if(it, candidates.end(),
                      [&](const Candidate& other) { return other.symbol.address != start; });
    uint64_t end = start + symbol.size;
    if (symbol.size == 0) {
      // A label inside a function is not one itself.
      if (start < covered || is_marker(symbol)) continue;
      end = it == candidates.end() ? limit : std::min(limit, it->symbol.address);
      // The function after it may have lost its symbol.
      const auto next = std::ranges::upper_bound(entries, start);
      if (next != entries.end()) end = std::min(end, *next);
    }
    if (end > start) functions.push_back({start, end, {symbol.name}});
    covered = std::max(covered, end);
  }
  if (code == nullptr) return Functions(std::move(functions));
  for (const Function& reached : reached_by_stubs(*code, Functions(functions))) {
    functions.push_back(reached);
  }
  return Functions(std::move(functions));
}

}  // namespace pack::symbols
