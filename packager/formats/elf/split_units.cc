#include "formats/elf/split_units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/error.h"

namespace pack::inline formats {
namespace {

constexpr const char* kPackageIndex = ".debug_cu_index";

template <typename Visit>
void for_each_unit(const Bytes& readable, uint8_t wanted, Visit visit) {
  const std::shared_ptr<Dwarf> dwarf = open_dwarf(readable);
  Dwarf_CU* unit = nullptr;
  uint8_t type = 0;
  Dwarf_Die die;
  // Asking for the split unit too would make libdw search this host for it.
  while (dwarf && dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    uint64_t id = 0;
    dwarf_cu_info(unit, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
    if (type == wanted) visit(die, id);
  }
}

std::string text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr(&die, name, &attribute));
  return text != nullptr ? text : "";
}

// The columns that names need. GNU's version 2 uses number 8 for macros.
const char* column_name(uint32_t column, unsigned version) {
  if (column == 1) return ".debug_info.dwo";
  if (column == 3) return ".debug_abbrev.dwo";
  if (column == 4) return ".debug_line.dwo";
  if (column == 6) return ".debug_str_offsets.dwo";
  return column == 8 && version == 5 ? ".debug_rnglists.dwo" : nullptr;
}

// DWARF 5, section 7.3.5.3: a hash table of ids, then each unit's offsets and sizes.
std::map<uint64_t, DwarfSections> units_in_package(DwarfSections sections) {
  const std::string_view index = sections[kPackageIndex].view();
  const auto word = [&](uint64_t at) { return load_le<uint32_t>(index, at); };
  const uint64_t columns = word(4);
  const uint64_t count = word(8);
  const uint64_t slots = word(12);
  const uint64_t table = 16 + 12 * slots;
  if (columns > 16 || table + 4 * columns * (2 * count + 1) > index.size()) {
    fail("damaged-elf", "its {} is damaged", kPackageIndex);
  }
  std::map<uint64_t, DwarfSections> units;
  for (uint64_t slot = 0; slot < slots; ++slot) {
    const uint64_t row = word(16 + 8 * slots + 4 * slot);
    if (row == 0 || row > count) continue;
    DwarfSections& unit = units[load_le<uint64_t>(index, 16 + 8 * slot)];
    unit[".debug_str.dwo"] = sections[".debug_str.dwo"];
    for (uint64_t column = 0; column < columns; ++column) {
      const auto cell = [&](uint64_t line) { return word(table + 4 * (line * columns + column)); };
      const char* name = column_name(cell(0), load_le<uint16_t>(index, 0));
      if (name == nullptr || cell(row) > sections[name].size()) continue;
      unit[name] = sections[name].slice(cell(row), cell(count + row));
    }
  }
  return units;
}

}  // namespace

std::vector<SplitUnit> split_units(const ElfFile& program) {
  std::vector<SplitUnit> units;
  // Every skeleton keeps its addresses there, and looking saves unpacking most files.
  if (!program.section(".debug_addr") && !program.section(".zdebug_addr")) return units;
  for_each_unit(readable_dwarf(program, sections_for_names()), DW_UT_skeleton,
                [&](Dwarf_Die& die, uint64_t id) {
                  units.push_back({text_of(die, DW_AT_dwo_name) + text_of(die, DW_AT_GNU_dwo_name),
                                   text_of(die, DW_AT_comp_dir), id});
                });
  return units;
}

std::map<uint64_t, DwarfSections> units_in(const ElfFile& dwo_or_dwp) {
  Strings names = sections_for_names(".dwo");
  names.emplace_back(kPackageIndex);
  const DwarfSections sections = dwarf_sections(dwo_or_dwp, names);
  if (sections.contains(kPackageIndex)) return units_in_package(sections);
  std::map<uint64_t, DwarfSections> units;
  for_each_unit(dwarf_only_file(dwo_or_dwp, sections), DW_UT_split_compile,
                [&](Dwarf_Die&, uint64_t id) { units[id] = sections; });
  return units;
}

}  // namespace pack::inline formats
