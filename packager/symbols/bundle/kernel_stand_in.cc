#include "symbols/bundle/kernel_stand_in.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"
#include "formats/elf/section_table.h"
#include "formats/kernel/symbol_table.h"

namespace pack::symbols {
namespace {

using namespace std::string_view_literals;

enum SectionNumber : uint16_t { kText = 1, kNote, kSymbols, kNames, kSectionCount };
// One string table serves the sections and the symbols.
constexpr std::string_view kSectionNames = "\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0"sv;
constexpr uint64_t kAnyKernelAddress = 0xffffffff81000000;

// The symbols, all of which lie in one section.
struct SymbolTable {
  std::string entries = std::string(sizeof(Elf64_Sym), '\0');
  std::string names{kSectionNames};
  uint64_t start = 0;
  uint64_t size = 0;

  // As with a kallsyms, perf ends a symbol with no size at the next one, and of several at one
  // address it shows the last. Local symbols would have to come first, so all are global.
  void add(std::string_view name, uint64_t address, unsigned type, uint16_t section = kText) {
    const auto info = static_cast<unsigned char>(ELF64_ST_INFO(STB_GLOBAL, type));
    append_le(entries,
              Elf64_Sym{static_cast<uint32_t>(names.size()), info, 0, section, address, 0});
    names.append(name).push_back('\0');
  }
};

// perf passes over a file with no symbols. So there is one, which covers a single byte. It learns
// from the absolute ones how far the kernel moved.
SymbolTable no_names() {
  SymbolTable table{.start = kAnyKernelAddress, .size = 1};
  for (const char* name : {"_text", "_stext"}) table.add(name, table.start, STT_NOTYPE, SHN_ABS);
  table.add("[unknown]", table.start, STT_FUNC);
  return table;
}

SymbolTable table_of(std::string_view kallsyms) {
  std::vector<KernelSymbol> lines;
  for (const KernelSymbol& line : parse_kallsyms(kallsyms)) {
    // perf takes just these from a kallsyms.
    if (contains("tTwWdDbB", {&line.type, 1}) || line.name == "_text") lines.push_back(line);
  }
  if (lines.empty()) return no_names();
  std::ranges::stable_sort(lines, [](const KernelSymbol& a, const KernelSymbol& b) {
    return a.address != b.address ? a.address < b.address
                                  : marks_section(a.name) && !marks_section(b.name);
  });
  SymbolTable table{.start = lines.front().address,
                    .size = lines.back().address - lines.front().address + 1};
  for (const KernelSymbol& line : lines) {
    table.add(line.name, line.address, contains("dDbB", {&line.type, 1}) ? STT_OBJECT : STT_FUNC);
  }
  return table;
}

std::string build_id_note(const std::string& id) {
  std::string note;
  append_le(note, Elf64_Nhdr{4, static_cast<uint32_t>(id.size() / 2), NT_GNU_BUILD_ID});
  note += "GNU\0"sv;
  for (size_t at = 0; at + 2 <= id.size(); at += 2) {
    note += static_cast<char>(parse_number(id.substr(at, 2), 16).value_or(0));
  }
  return note;
}

}  // namespace

Bytes kernel_stand_in(const std::string& build_id, std::string_view kallsyms) {
  const SymbolTable table = table_of(kallsyms);
  std::string file(sizeof(Elf64_Ehdr), '\0');
  std::array<Elf64_Shdr, kSectionCount> sections{};
  const auto add = [&](SectionNumber number, std::string_view name, uint32_t type,
                       std::string_view contents) -> Elf64_Shdr& {
    Elf64_Shdr& section = sections.at(number);
    section.sh_name = static_cast<uint32_t>(kSectionNames.find(name));
    section.sh_type = type;
    section.sh_offset = file.size();
    section.sh_size = align_up(contents.size(), 4);
    section.sh_addralign = 1;
    file.append(contents);
    file.resize(align_up(file.size(), 8));
    return section;
  };
  Elf64_Shdr& text = add(kText, ".text", SHT_NOBITS, "");
  text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
  text.sh_addr = table.start;
  text.sh_size = table.size;
  add(kNote, ".note.gnu.build-id", SHT_NOTE, build_id_note(build_id)).sh_addralign = 4;
  Elf64_Shdr& symbols = add(kSymbols, ".symtab", SHT_SYMTAB, table.entries);
  symbols.sh_link = kNames;
  symbols.sh_info = 1;
  symbols.sh_entsize = sizeof(Elf64_Sym);
  symbols.sh_addralign = 8;
  add(kNames, ".strtab", SHT_STRTAB, table.names);

  // A list of names does not say which machine it is for, and perf asks the recording.
  Elf64_Ehdr header{};
  std::ranges::copy(ELFMAG, header.e_ident);
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_ident[EI_VERSION] = EV_CURRENT;
  header.e_version = EV_CURRENT;
  header.e_type = ET_EXEC;
  header.e_shoff = file.size();
  header.e_ehsize = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = kSectionCount;
  header.e_shstrndx = kNames;
  file.replace(0, sizeof header, bytes_of(header)).append(bytes_of(sections));
  return Bytes(std::move(file));
}

}  // namespace pack::symbols
