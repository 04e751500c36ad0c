#include "symbols/bundle/kernel_stand_in.h"

#include <elf.h>

#include <algorithm>
#include <vector>

#include "base/hash.h"
#include "formats/elf/section_table.h"
#include "formats/kernel/symbol_table.h"

namespace pack::symbols {
namespace {

using namespace std::string_view_literals;

enum SectionNumber : uint16_t { kText = 1, kNote, kSymbols, kNames };
constexpr uint64_t kAnyKernelAddress = 0xffffffff81000000;

// The symbols, all of which lie in one section.
struct SymbolTable {
  std::string entries = std::string(sizeof(Elf64_Sym), '\0');
  std::string names = std::string(1, '\0');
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
  note.append("GNU\0"sv).append(from_hex(id));
  note.resize(align_up(note.size(), 4));
  return note;
}

}  // namespace

Bytes kernel_stand_in(const std::string& build_id, std::string_view kallsyms) {
  const SymbolTable table = table_of(kallsyms);
  const std::string note = build_id_note(build_id);
  std::vector<Section> sections{{"", {}},
                                {".text", {}},
                                {".note.gnu.build-id", {}, note},
                                {".symtab", {}, table.entries},
                                {".strtab", {}, table.names}};
  // Name, type, flags, address, offset, size, link, info, alignment and the size of an entry.
  sections[kText].header = {
      0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, table.start, sizeof(Elf64_Ehdr), table.size, 0, 0,
      1, 0};
  sections[kNote].header = {0, SHT_NOTE, 0, 0, 0, 0, 0, 0, 4, 0};
  sections[kSymbols].header = {0, SHT_SYMTAB, 0, 0, 0, 0, kNames, 1, 8, sizeof(Elf64_Sym)};
  sections[kNames].header.sh_type = SHT_STRTAB;

  // A list of names does not say which machine it is for, and perf asks the recording.
  Elf64_Ehdr header{};
  std::ranges::copy(ELFMAG, header.e_ident);
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_ident[EI_VERSION] = EV_CURRENT;
  header.e_version = EV_CURRENT;
  header.e_type = ET_EXEC;
  return file_of_sections(header, sections);
}

}  // namespace pack::symbols
