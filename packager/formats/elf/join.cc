// eu-unstrip would do this, but it refuses ordinary pairs: static programs from lld, Rust's among
// them. Joining needs no renumbering if it is done the other way round. The program's bytes stay as
// they are, the debug file's contents go after them, and the debug file's section table, to which
// its symbols refer, becomes the table of the whole.

#include "formats/elf/join.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "formats/elf/section_table.h"

namespace pack::inline formats {
namespace {

// patchelf moves the loader's tables and the notes, and keeps the build id.
bool may_move(const Section& section) {
  return (section.header.sh_type != SHT_PROGBITS && section.header.sh_type != SHT_NOBITS) ||
         section.name == ".interp";
}

std::vector<Section> merge_tables(const ElfFile& program, const ElfFile& debug,
                                  const std::string& name) {
  std::vector<Section> merged = section_table(debug);
  for (size_t i = 1; i < merged.size(); ++i) merged[i].appended = debug.sections()[i - 1].data;
  const std::vector<Section> own = section_table(program);
  std::vector<uint32_t> new_numbers(own.size());
  std::vector<bool> taken(merged.size() + own.size());
  for (size_t i = 1; i < own.size(); ++i) {
    const auto is_twin = [&](const Section& section) {
      return section.name == own[i].name &&
             (section.header.sh_addr == own[i].header.sh_addr || may_move(own[i]));
    };
    size_t place = 1;
    while (place < merged.size() && (taken[place] || !is_twin(merged[place]))) ++place;
    if (place == merged.size()) {
      if (own[i].is_allocated() && !may_move(own[i])) {
        fail("wrong-debug-file",
             "the debug file of {} has no section {} at that address, so it is of another link\n  "
             "give a pair that was split from one file",
             name, own[i].name);
      }
      merged.push_back({own[i].name, {}});
    }
    taken[place] = true;
    new_numbers[i] = static_cast<uint32_t>(place);
  }

  const auto renumber = [&](uint32_t number) {
    return number < own.size() ? new_numbers[number] : 0;
  };
  for (size_t i = 1; i < own.size(); ++i) {
    Section& section = merged[new_numbers[i]];
    if (!own[i].is_allocated() && !section.appended.empty()) continue;
    section = {own[i].name, own[i].header};
    section.header.sh_link = renumber(section.header.sh_link);
    if ((section.header.sh_flags & SHF_INFO_LINK) != 0) {
      section.header.sh_info = renumber(section.header.sh_info);
    }
  }
  return merged;
}

template <typename Sym>
void append_symbol(std::string& table, const GElf_Sym& from) {
  Sym symbol{};
  symbol.st_name = from.st_name;
  symbol.st_info = from.st_info;
  symbol.st_other = from.st_other;
  symbol.st_shndx = from.st_shndx;
  symbol.st_value = static_cast<decltype(symbol.st_value)>(from.st_value);
  symbol.st_size = static_cast<decltype(symbol.st_size)>(from.st_size);
  table += bytes_of(symbol);
}

// Takes the symbols of the tables of that type which lie in a section of `target`.
void take_symbols(const ElfFile& file, uint32_t type, const std::vector<Section>& target,
                  std::vector<GElf_Sym>& symbols, std::string& names) {
  const std::vector<Section> own = section_table(file);
  for (size_t number = 1; number < own.size(); ++number) {
    if (own[number].header.sh_type != type) continue;
    Elf_Data* data = elf_getdata(elf_getscn(file.handle(), number), nullptr);
    GElf_Sym symbol;
    for (int i = 1; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(file.handle(), own[number].header.sh_link, symbol.st_name);
      if (name == nullptr || symbol.st_shndx >= own.size()) continue;
      const Section& home = own[symbol.st_shndx];
      const auto twin = std::ranges::find(target, home.name, &Section::name);
      if (!home.is_allocated() || twin == target.end()) continue;
      symbol.st_shndx = static_cast<uint16_t>(twin - target.begin());
      symbol.st_name = static_cast<uint32_t>(names.size());
      names.append(name).push_back('\0');
      symbols.push_back(symbol);
    }
  }
}

}  // namespace

ElfFile join_debug_file(const ElfFile& program, const ElfFile& debug, const std::string& name) {
  // A "debug file" is often simply the program before it was stripped.
  if (debug.is_loadable() && debug.is_laid_out_like(program)) return debug;
  const std::optional<ElfFile> whole =
      with_section_table(program, merge_tables(program, debug, name));
  if (!whole) {
    fail("damaged-elf",
         "{} cannot be joined with its debug file: it is big-endian, or has no usable section "
         "table\n  give the unstripped program",
         name);
  }
  return *whole;
}

ElfFile join_mini_debug_info(const ElfFile& program, const ElfFile& mini) {
  std::vector<Section> table = section_table(program);
  std::vector<GElf_Sym> symbols(1);
  std::string names(1, '\0');
  take_symbols(mini, SHT_SYMTAB, table, symbols, names);
  take_symbols(program, SHT_DYNSYM, table, symbols, names);
  const auto globals = std::ranges::stable_partition(
      symbols, [](const GElf_Sym& symbol) { return GELF_ST_BIND(symbol.st_info) == STB_LOCAL; });
  const bool wide = gelf_getclass(program.handle()) == ELFCLASS64;
  std::string entries;
  for (const GElf_Sym& symbol : symbols) {
    (wide ? append_symbol<Elf64_Sym> : append_symbol<Elf32_Sym>)(entries, symbol);
  }
  GElf_Shdr strings{};
  strings.sh_type = SHT_STRTAB;
  GElf_Shdr header{};
  header.sh_type = SHT_SYMTAB;
  header.sh_link = static_cast<uint32_t>(table.size());
  header.sh_info = static_cast<uint32_t>(symbols.size() - globals.size());
  header.sh_addralign = 8;
  header.sh_entsize = entries.size() / symbols.size();
  table.push_back({".strtab", strings, names});
  table.push_back({".symtab", header, entries});
  return with_section_table(program, table).value_or(program);
}

std::optional<std::string> debug_mismatch(const ElfFile& program, const ElfFile& debug) {
  const auto shown = [](const std::string& id) { return id.empty() ? "none" : id; };
  if (program.build_id() != debug.build_id()) {
    return fmt::format("its build id is {}, and the program's is {}", shown(debug.build_id()),
                       shown(program.build_id()));
  }
  if (debug.is_truncated()) return "it is cut short";
  if (!debug.has_symbol_table() && !debug.has_dwarf()) return "it has no symbols";
  if (!program.build_id().empty()) return std::nullopt;

  if (debug.is_loadable()) {
    return debug.has_instructions_of(program) ? std::nullopt : std::optional("its code differs");
  }
  if (const auto link = program.debuglink()) {
    if (crc32(debug.data()) == link->second) return std::nullopt;
    return "its CRC is not the one in the program's .gnu_debuglink";
  }
  // With neither an id nor a link, the layout is all there is to go by.
  for (const ElfSection& section : program.sections()) {
    const ElfSection* twin = debug.section(section.name);
    if (section.allocated &&
        (twin == nullptr || twin->address != section.address || twin->size != section.size)) {
      return fmt::format("its section {} has another place or size", section.name);
    }
  }
  return std::nullopt;
}

}  // namespace pack::inline formats
