#include "formats/elf/section_table.h"

#include <algorithm>

#include "base/files.h"

namespace pack::inline formats {
namespace {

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
  out.append(bytes_of(header));
  out.append(program.slice(sizeof header).view());
  for (const Section& section : table) {
    if (section.appended.empty()) continue;
    out.pad_to(section.header.sh_offset);
    out.append(section.appended);
  }
  out.pad_to(header.e_shoff);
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

std::vector<Section> section_table(const ElfFile& file) {
  std::vector<Section> table{{"", {}}};
  for (const ElfSection& section : file.sections()) {
    table.push_back({section.name, {}});
    gelf_getshdr(elf_getscn(file.handle(), table.size() - 1), &table.back().header);
  }
  return table;
}

Bytes file_of_sections(Elf64_Ehdr header, const std::vector<Section>& table) {
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ehsize = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  return assemble<Elf64_Ehdr, Elf64_Shdr>(Bytes::borrow(bytes_of(header)), table);
}

std::optional<ElfFile> with_section_table(const ElfFile& file, const std::vector<Section>& table,
                                          uint64_t kept) {
  const std::string_view identity = file.data().view().substr(0, EI_NIDENT);
  if (identity[EI_DATA] != ELFDATA2LSB || file.sections().empty() ||
      table.size() >= SHN_LORESERVE) {
    return std::nullopt;
  }
  const Bytes start = file.data().slice(0, kept);
  std::optional<ElfFile> result = ElfFile::open(
      identity[EI_CLASS] == ELFCLASS64 ? assemble<Elf64_Ehdr, Elf64_Shdr>(start, table)
                                       : assemble<Elf32_Ehdr, Elf32_Shdr>(start, table));
  if (!result || result->is_truncated() || result->code() != file.code()) return std::nullopt;
  return result;
}

}  // namespace pack::inline formats
