#include "formats/elf/dynamic_symbols.h"

#include <elf.h>

#include <algorithm>
#include <array>

namespace pack::inline formats {
namespace {

uint32_t copy_relocation_of(std::optional<Arch> arch) {
  if (arch == Arch::aarch64) return R_AARCH64_COPY;
  return arch == Arch::riscv64 ? R_RISCV_COPY : R_X86_64_COPY;
}

// What an entry of the dynamic section points at.
std::string_view table_at(const ElfHeaders& headers, int64_t tag) {
  const auto entry = headers.dynamic.find(tag);
  return entry == headers.dynamic.end() ? std::string_view() : headers.at_address(entry->second);
}

// Only the hash tables tell how many symbols there are in a file with no sections.
uint64_t count_by_hash_table(const ElfHeaders& headers) {
  if (const std::string_view old = table_at(headers, DT_HASH); !old.empty())
    return load_le<uint32_t>(old, 4);
  const std::string_view table = table_at(headers, DT_GNU_HASH);
  const auto [buckets, first, bloom_words] = load_le<std::array<uint32_t, 3>>(table, 0);
  const std::string_view starts =
      part_of(table, 16 + uint64_t{bloom_words} * (headers.is_64_bit ? 8 : 4));
  const std::string_view chains = part_of(starts, 4 * uint64_t{buckets});
  uint64_t last = 0;
  for (uint64_t at = 0; at < starts.size() - chains.size(); at += 4)
    last = std::max<uint64_t>(last, load_le<uint32_t>(starts, at));
  if (last < first) return first;
  while (4 * (last - first) < chains.size() &&
         (load_le<uint32_t>(chains, 4 * (last - first)) & 1) == 0)
    ++last;
  return last + 1;
}

template <typename Symbol>
void read_table(const ElfHeaders& headers, DynamicSymbols& symbols) {
  const auto section = std::ranges::find(headers.sections, uint32_t{SHT_DYNSYM}, &ElfSection::type);
  const std::string_view table =
      section != headers.sections.end()
          ? section->data
          : table_at(headers, DT_SYMTAB).substr(0, count_by_hash_table(headers) * sizeof(Symbol));
  const std::string_view names = table_at(headers, DT_STRTAB);
  const std::string_view versions = table_at(headers, DT_VERSYM);
  symbols.is_known = !table.empty() && !names.empty();
  for (size_t i = 1; i < table.size() / sizeof(Symbol); ++i) {
    const auto symbol = load_le<Symbol>(table, i * sizeof(Symbol));
    const std::string_view rest = part_of(names, symbol.st_name);
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name.empty() || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    const auto& known = headers.linkage.version_names;
    const auto named = known.find(load_le<uint16_t>(versions, 2 * i) & 0x7fffU);
    const std::string_view version = named == known.end() ? std::string_view() : named->second;
    if (symbol.st_shndx != SHN_UNDEF) {
      symbols.defined.emplace(name, version);
    } else if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK) {
      symbols.needed.emplace_back(name, version);
    }
  }
}

DynamicSymbols read_symbols(const ElfFile& file) {
  DynamicSymbols symbols;
  symbols.headers = ElfHeaders::of(file.data());
  const ElfHeaders& headers = *symbols.headers;
  (headers.is_64_bit ? read_table<Elf64_Sym> : read_table<Elf32_Sym>)(headers, symbols);
  if (!file.is_program() || !file.arch()) return symbols;
  for (const ElfRelocation& relocation : file.relocations(".rela.dyn")) {
    const auto copy = relocation.type == copy_relocation_of(file.arch())
                          ? symbols.defined.find(relocation.symbol)
                          : symbols.defined.end();
    if (copy == symbols.defined.end()) continue;
    symbols.needed.emplace_back(*copy);
    symbols.defined.erase(copy);
  }
  return symbols;
}

}  // namespace

std::shared_ptr<const DynamicSymbols> DynamicSymbols::of(const ElfFile& file) {
  return file.data().fact<DynamicSymbols>([&] { return read_symbols(file); });
}

bool DynamicSymbols::defines(std::string_view name, std::string_view version) const {
  const auto [first, last] = defined.equal_range(name);
  return std::any_of(first, last, [&](const auto& one) {
    return version.empty() || one.second.empty() || one.second == version;
  });
}

}  // namespace pack::inline formats
