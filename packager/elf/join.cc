// eu-unstrip would do this, but it refuses ordinary pairs: static programs from lld, Rust's among
// them. Joining needs no renumbering if it is done the other way round. The program's bytes stay as
// they are, the debug file's contents go after them, and the debug file's section table, to which
// its symbols refer, becomes the table of the whole.

#include "elf/join.h"

#include <gelf.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"

namespace pack {
namespace {

struct Section {
  std::string name;
  GElf_Shdr header;
  // Contents to append; empty where the header points into the program already.
  std::string_view appended{};
};

// With the null section, so that positions are section numbers.
std::vector<Section> table_of(const ElfFile& file) {
  std::vector<Section> table{{"", {}}};
  for (const ElfSection& section : file.sections()) {
    table.push_back({section.name, {}, section.data});
    gelf_getshdr(elf_getscn(file.handle(), table.size() - 1), &table.back().header);
  }
  return table;
}

bool is_allocated(const Section& section) {
  return (section.header.sh_flags & SHF_ALLOC) != 0;
}

std::vector<Section> merge_tables(const ElfFile& program, const ElfFile& debug,
                                  const std::string& name) {
  std::vector<Section> merged = table_of(debug);
  std::vector<Section> own = table_of(program);
  std::vector<uint32_t> new_numbers(own.size());
  std::vector<bool> taken(merged.size() + own.size());
  for (size_t i = 1; i < own.size(); ++i) {
    size_t place = 1;
    while (place < merged.size() && (taken[place] || merged[place].name != own[i].name ||
                                     merged[place].header.sh_addr != own[i].header.sh_addr)) {
      ++place;
    }
    if (place == merged.size()) {
      if (is_allocated(own[i])) {
        fail(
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
    if (!is_allocated(own[i]) && !section.appended.empty()) continue;
    section = {own[i].name, own[i].header};
    section.header.sh_link = renumber(section.header.sh_link);
    if ((section.header.sh_flags & SHF_INFO_LINK) != 0) {
      section.header.sh_info = renumber(section.header.sh_info);
    }
  }
  return merged;
}

template <typename Struct>
std::string_view bytes_of(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Ehdr, typename Shdr>
Bytes assemble(const Bytes& program, std::vector<Section> table) {
  using Word = decltype(Shdr::sh_offset);
  const auto names_at = std::ranges::find(table, ".shstrtab", &Section::name) - table.begin();
  if (names_at == std::ssize(table)) table.push_back({".shstrtab", {}});
  std::string names(1, '\0');
  for (Section& section : table) {
    section.header.sh_name = section.name.empty() ? 0 : static_cast<uint32_t>(names.size());
    names.append(section.name).push_back('\0');
  }
  Section& names_section = table[static_cast<size_t>(names_at)];
  names_section.header.sh_type = SHT_STRTAB;
  names_section.appended = names;

  uint64_t end = program.size();
  for (Section& section : table) {
    if (section.appended.empty()) continue;
    section.header.sh_offset =
        align_up(end, std::clamp<uint64_t>(section.header.sh_addralign, 8, 4096));
    section.header.sh_size = section.appended.size();
    end = section.header.sh_offset + section.header.sh_size;
  }
  auto header = load_le<Ehdr>(program.view(), 0);
  header.e_shoff = static_cast<Word>(align_up(end, 8));
  header.e_shnum = static_cast<uint16_t>(table.size());
  header.e_shstrndx = static_cast<uint16_t>(names_at);

  Spool out;
  const auto put_at = [&](uint64_t offset, std::string_view data) {
    out.append(std::string(offset - out.size(), '\0'));
    out.append(data);
  };
  put_at(0, bytes_of(header));
  put_at(sizeof header, program.slice(sizeof header).view());
  for (const Section& section : table) {
    if (!section.appended.empty()) put_at(section.header.sh_offset, section.appended);
  }
  put_at(header.e_shoff, "");
  for (const Section& section : table) {
    const GElf_Shdr& h = section.header;
    const auto word = [](uint64_t value) { return static_cast<Word>(value); };
    out.append(bytes_of(Shdr{h.sh_name, h.sh_type, word(h.sh_flags), word(h.sh_addr),
                             word(h.sh_offset), word(h.sh_size), h.sh_link, h.sh_info,
                             word(h.sh_addralign), word(h.sh_entsize)}));
  }
  return out.finish();
}

}  // namespace

ElfFile join_debug_file(const ElfFile& program, const ElfFile& debug, const std::string& name) {
  // A "debug file" is often simply the program before it was stripped.
  if (debug.is_loadable() && debug.code() == program.code()) return debug;
  const std::string_view identity = program.data().view().substr(0, EI_NIDENT);
  const std::vector<Section> table = merge_tables(program, debug, name);
  std::optional<ElfFile> whole;
  if (identity[EI_DATA] == ELFDATA2LSB && !program.sections().empty() &&
      table.size() < SHN_LORESERVE) {
    whole = ElfFile::open(identity[EI_CLASS] == ELFCLASS64
                              ? assemble<Elf64_Ehdr, Elf64_Shdr>(program.data(), table)
                              : assemble<Elf32_Ehdr, Elf32_Shdr>(program.data(), table));
  }
  if (!whole || whole->is_truncated() || whole->code() != program.code()) {
    fail(
        "{} cannot be joined with its debug file: it is big-endian, or has no usable section "
        "table\n  give the unstripped program",
        name);
  }
  return *whole;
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
    return debug.code() == program.code() ? std::nullopt : std::optional("its code differs");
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

}  // namespace pack
