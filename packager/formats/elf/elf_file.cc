#include "formats/elf/elf_file.h"

#include <gelf.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/hash.h"

namespace pack::inline formats {

struct ElfFile::Handle {
  std::once_flag opened;
  std::shared_ptr<Elf> elf;
};

std::optional<ElfFile> ElfFile::open(Bytes data) {
  if (!has_elf_magic(data)) return std::nullopt;
  ElfFile file;
  file.data_ = std::move(data);
  file.headers_ = ElfHeaders::of(file.data_);
  if (!file.headers_) return std::nullopt;
  file.handle_ = std::make_shared<Handle>();
  return file;
}

Elf* ElfFile::handle() const {
  std::call_once(handle_->opened, [&] { handle_->elf = open_in_libelf(data_.view()); });
  return handle_->elf.get();
}

std::optional<Arch> ElfFile::arch() const {
  const bool little_endian = load_le<uint8_t>(data_.view(), EI_DATA) == ELFDATA2LSB;
  return headers_->is_64_bit && little_endian ? arch_of_machine(headers_->machine) : std::nullopt;
}

std::string ElfFile::machine_name() const {
  if (const std::optional<Arch> known = arch()) return to_string(*known);
  if (headers_->machine == EM_386) return "32-bit x86";
  if (headers_->machine == EM_ARM) return "32-bit Arm";
  return fmt::format("{}-bit ELF machine {}", headers_->is_64_bit ? 64 : 32, headers_->machine);
}

bool ElfFile::same_machine(const ElfFile& other) const {
  return headers_->machine == other.headers_->machine &&
         headers_->is_64_bit == other.headers_->is_64_bit;
}

bool ElfFile::is_relocatable() const {
  return headers_->type == ET_REL;
}

bool ElfFile::is_loadable() const {
  return (headers_->type == ET_EXEC || headers_->type == ET_DYN) && !headers_->loads.empty();
}

bool ElfFile::is_program() const {
  if (!is_loadable()) return false;
  if (headers_->type == ET_EXEC || headers_->linkage.is_pie) return true;
  // Old linkers do not mark a PIE; and libc.so.6 can be run, but is a library.
  return headers_->linkage.soname.empty() &&
         (!headers_->linkage.interpreter.empty() || !headers_->has_dynamic) && headers_->entry != 0;
}

bool ElfFile::has_fixed_addresses() const {
  return headers_->type == ET_EXEC;
}

bool ElfFile::has_trailer() const {
  return data_.view().find_first_not_of('\0', headers_->extent) != std::string_view::npos;
}

const ElfSection* ElfFile::section(std::string_view name) const {
  const auto it = std::ranges::find(headers_->sections, name, &ElfSection::name);
  return it == headers_->sections.end() ? nullptr : &*it;
}

std::optional<std::pair<std::string, uint32_t>> ElfFile::debuglink() const {
  const ElfSection* link = section(".gnu_debuglink");
  if (link == nullptr || link->data.size() < 8) return std::nullopt;
  return std::pair(c_string(link->data), load_le<uint32_t>(link->data, link->data.size() - 4));
}

std::optional<std::pair<std::string, std::string>> ElfFile::debugaltlink() const {
  const ElfSection* link = section(".gnu_debugaltlink");
  if (link == nullptr || link->data.empty()) return std::nullopt;
  const std::string path = c_string(link->data);
  return std::pair(path, to_hex(part_of(link->data, path.size() + 1)));
}

bool ElfFile::has_symbol_table() const {
  return std::ranges::any_of(headers_->sections,
                             [](const ElfSection& s) { return s.type == SHT_SYMTAB; });
}

bool ElfFile::has_dwarf() const {
  return std::ranges::any_of(headers_->sections, [](const ElfSection& s) {
    return (s.name == ".debug_info" || s.name == ".zdebug_info") && !s.data.empty();
  });
}

std::vector<std::string_view> ElfFile::loaded_bytes(bool only_code) const {
  std::vector<std::string_view> segments;
  for (const ElfSegment& load : headers_->loads) {
    const uint64_t headers = load.offset == 0 ? headers_->headers_end : 0;
    if (load.executable || !only_code) {
      segments.push_back(part_of(part_of(data_.view(), load.offset, load.size), headers));
    }
  }
  return segments;
}

bool ElfFile::has_instructions_of(const ElfFile& other) const {
  const auto instructions = [](const ElfFile& file) {
    std::map<uint64_t, std::string_view> by_address;
    for (const ElfSection& section : file.sections()) {
      if (section.executable && !section.data.empty()) by_address[section.address] = section.data;
    }
    return by_address;
  };
  const auto own = instructions(*this);
  return (!own.empty() && own == instructions(other)) || code() == other.code();
}

bool ElfFile::loads_like(const ElfFile& other) const {
  const auto loaded = [](const ElfFile& file) {
    std::vector<std::pair<uint64_t, std::string_view>> parts;
    for (const ElfSegment& load : file.segments()) {
      const uint64_t header = file.headers_->is_64_bit ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
      parts.emplace_back(load.address, part_of(part_of(file.data_.view(), load.offset, load.size),
                                               load.offset == 0 ? header : 0));
    }
    return parts;
  };
  return entry() == other.entry() && loaded(*this) == loaded(other);
}

bool ElfFile::is_laid_out_like(const ElfFile& other) const {
  const auto offsets = [](const ElfFile& file) {
    std::vector<uint64_t> all;
    for (const ElfSegment& load : file.segments()) {
      if (load.executable) all.push_back(load.offset);
    }
    return all;
  };
  return offsets(*this) == offsets(other) && code() == other.code();
}

void ElfFile::for_each_symbol(const std::function<void(const ElfSymbol&)>& visit,
                              bool dynamic) const {
  const uint32_t wanted = dynamic ? SHT_DYNSYM : SHT_SYMTAB;
  for (Elf_Scn* scn = elf_nextscn(handle(), nullptr); scn != nullptr;
       scn = elf_nextscn(handle(), scn)) {
    GElf_Shdr table;
    if (gelf_getshdr(scn, &table) == nullptr || table.sh_type != wanted) continue;
    Elf_Data* data = elf_getdata(scn, nullptr);
    GElf_Sym symbol;
    for (int i = 1; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(handle(), table.sh_link, symbol.st_name);
      if (name == nullptr || *name == '\0' || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_shndx >= SHN_LORESERVE || symbol.st_shndx > headers_->sections.size()) {
        continue;
      }
      const unsigned binding = GELF_ST_BIND(symbol.st_info);
      const unsigned type = GELF_ST_TYPE(symbol.st_info);
      const size_t home = symbol.st_shndx - 1U;
      visit({name, symbol.st_value, symbol.st_size, type == STT_FUNC, binding == STB_GLOBAL,
             binding == STB_WEAK, headers_->sections[home].executable, type == STT_OBJECT, home});
    }
  }
}

std::vector<ElfRelocation> ElfFile::relocations(std::string_view name) const {
  const ElfSection* wanted = section(name);
  if (wanted == nullptr || wanted->type != SHT_RELA) return {};
  Elf_Scn* scn = elf_getscn(handle(), static_cast<size_t>(wanted - headers_->sections.data()) + 1);
  GElf_Shdr header;
  GElf_Shdr table{};
  if (gelf_getshdr(scn, &header) == nullptr) return {};
  Elf_Scn* symbols = elf_getscn(handle(), header.sh_link);
  gelf_getshdr(symbols, &table);
  Elf_Data* symbol_data = elf_getdata(symbols, nullptr);
  Elf_Data* data = elf_getdata(scn, nullptr);

  std::vector<ElfRelocation> all;
  GElf_Rela entry;
  for (int i = 0; gelf_getrela(data, i, &entry) != nullptr; ++i) {
    ElfRelocation& relocation = all.emplace_back();
    relocation.offset = entry.r_offset;
    relocation.type = static_cast<uint32_t>(GELF_R_TYPE(entry.r_info));
    relocation.addend = entry.r_addend;
    GElf_Sym symbol;
    if (!gelf_getsym(symbol_data, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol)) continue;
    const char* symbol_name = elf_strptr(handle(), table.sh_link, symbol.st_name);
    relocation.symbol = symbol_name != nullptr ? symbol_name : "";
    relocation.symbol_value = symbol.st_value;
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx <= headers_->sections.size()) {
      relocation.symbol_section = symbol.st_shndx - 1U;
    }
  }
  return all;
}

}  // namespace pack::inline formats
