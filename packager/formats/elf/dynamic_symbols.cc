#include "formats/elf/dynamic_symbols.h"

#include <gelf.h>

namespace pack::inline formats {
namespace {

uint32_t copy_relocation_of(std::optional<Arch> arch) {
  if (arch == Arch::aarch64) return R_AARCH64_COPY;
  return arch == Arch::riscv64 ? R_RISCV_COPY : R_X86_64_COPY;
}

DynamicSymbols read_symbols(const ElfFile& file) {
  DynamicSymbols symbols;
  const auto table = std::ranges::find(file.sections(), uint32_t{SHT_DYNSYM}, &ElfSection::type);
  if (table == file.sections().end()) return symbols;
  Elf_Scn* section =
      elf_getscn(file.handle(), static_cast<size_t>(table - file.sections().begin()) + 1);
  GElf_Shdr header;
  Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || gelf_getshdr(section, &header) == nullptr ||
      header.sh_link - 1 >= file.sections().size())
    return symbols;
  symbols.is_known = true;
  const std::string_view names = file.sections()[header.sh_link - 1].data;
  GElf_Sym symbol;
  for (int i = 1; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    const std::string_view rest = part_of(names, symbol.st_name);
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name.empty() || GELF_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    if (symbol.st_shndx != SHN_UNDEF) {
      symbols.defined.insert(name);
    } else if (GELF_ST_BIND(symbol.st_info) != STB_WEAK) {
      symbols.needed.push_back(name);
    }
  }
  if (!file.is_program() || !file.arch()) return symbols;
  for (const ElfRelocation& relocation : file.relocations(".rela.dyn")) {
    const auto copy = relocation.type == copy_relocation_of(file.arch())
                          ? symbols.defined.find(relocation.symbol)
                          : symbols.defined.end();
    if (copy == symbols.defined.end()) continue;
    symbols.needed.push_back(*copy);
    symbols.defined.erase(copy);
  }
  return symbols;
}

}  // namespace

std::shared_ptr<const DynamicSymbols> DynamicSymbols::of(const ElfFile& file) {
  return file.data().fact<DynamicSymbols>([&] { return read_symbols(file); });
}

}  // namespace pack::inline formats
