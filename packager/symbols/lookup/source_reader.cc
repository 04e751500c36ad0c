#include "symbols/lookup/source_reader.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/error.h"
#include "formats/elf/layout.h"
#include "formats/elf/split_units.h"
#include "symbols/lookup/dwarf_names.h"

namespace pack::symbols {
namespace {

std::optional<uint64_t> number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

// dwarf_formudata would check the offset against the section, or move it by a base.
uint64_t offset_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&die, name, &attribute) == nullptr) return 0;
  return load_le<uint32_t>({reinterpret_cast<const char*>(attribute.valp), 4}, 0);
}

// Or in another language that has scopes. A unit of link-time optimisation may hold several.
bool is_cpp(Dwarf_Die& unit) {
  constexpr std::array kOthers{DW_LANG_C89, DW_LANG_C, DW_LANG_C99, DW_LANG_C11, DW_LANG_Go};
  return std::ranges::find(kOthers, dwarf_srclang(&unit)) == kOthers.end();
}

// Whether a function in DWARF is the one that the symbol table has there. A symbol may be mangled
// where DWARF has only the plain name, or have an ending such as .isra.0.
bool is_called(Dwarf_Die die, const Function& symbol) {
  const char* const name = dwarf_diename(&die);
  const std::string_view plain(name != nullptr ? name : "");
  const std::string_view text = symbol.value.symbol;
  const std::string_view stem = plain.substr(0, plain.find('<'));
  Dwarf_Attribute attribute;
  const char* linked = dwarf_formstring(dwarf_attr_integrate(&die, DW_AT_linkage_name, &attribute));
  const std::string_view whole = text.substr(0, text.find_first_of(".@"));
  if (text == plain || whole == plain || (linked != nullptr && whole == linked)) return true;
  return linked == nullptr && text.starts_with("_Z") &&
         contains(text, fmt::format("{}{}", stem.size(), stem));
}

bool can_hold_functions(int tag) {
  return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
         tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
         tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

// `unknown_base` stands in where a list counts from a unit's start that libdw cannot see.
template <typename Visit>
void for_each_range(Dwarf_Die die, uint64_t unknown_base, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  const bool may_move = unknown_base != 0 && dwarf_hasattr(&die, DW_AT_ranges) != 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    const uint64_t shift = may_move && base == 0 ? unknown_base : 0;
    visit(start + shift, end + shift);
  }
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const Bytes& alternate, const std::vector<Bytes>& split)
    : original(file), readable(readable_dwarf(file, sections_for_names())) {
  if (const auto link = file.debugaltlink()) {
    const std::optional<ElfFile> shared = ElfFile::open(alternate);
    if (!shared || shared->build_id() != link->second) {
      fail("missing-dwz",
           "part of its DWARF is in the dwz file {} (build id {}), which is not there", link->first,
           link->second);
    }
    DwarfSections sections = dwarf_sections(*shared, sections_for_names());
    // libdw refuses a file that has only strings.
    sections.try_emplace(".debug_line", Bytes(std::string(4, '\0')));
    readable_alternate = dwarf_only_file(*shared, sections);
  }
  for (const Bytes& part : split) {
    if (const std::optional<ElfFile> elf = ElfFile::open(part)) split_units.merge(units_in(*elf));
  }
  if (!split.empty()) skeleton_sections = dwarf_sections(file, {".debug_addr", ".debug_ranges"});

  std::vector<RangeMap<bool>::Range> ranges;
  const std::vector<uint64_t> addresses = section_addresses(file);
  for (size_t i = 0; i < addresses.size(); ++i) {
    const ElfSection& section = file.sections()[i];
    if (section.executable) ranges.push_back({addresses[i], addresses[i] + section.size, true});
  }
  code = RangeMap<bool>(std::move(ranges));
}

// A compilation unit. Its functions are listed when the first address falls into it.
//
// The DWARF of code that the linker dropped counts from address 0, and so can reach into the code
// that is there. Up to where it ends, a function is believed only if the symbol table agrees with
// it, and no line is, since libdw mixes the rows of all.
class SourceReader::Unit {
 public:
  Unit(const DebugInfo& info, DwarfNames& names, const Dwarf_Die& die)
      : info_(info), names_(names), die_(die) {}

  // Returns whether it is of code that was linked.
  bool note_range(uint64_t start, uint64_t end) {
    const bool is_linked = info_.code.find(start) != nullptr;
    if (!is_linked && start <= 1) dropped_end_ = std::max(dropped_end_, end);
    return is_linked;
  }

  struct Match {
    std::optional<Dwarf_Die> function;
    // It is the symbol's own, and not one that the linker merged with it, or an alias.
    bool is_exact = false;
  };
  Match match(uint64_t address, const Function* symbol) {
    if (!functions_) list_functions();
    Match match;
    functions_->for_each_at(address, [&](const auto& range) {
      match.is_exact =
          symbol != nullptr && range.start == symbol->start && is_called(range.value, *symbol);
      if (match.is_exact || (!match.function && range.start >= dropped_end_)) {
        match.function = range.value;
      }
      return !match.is_exact;
    });
    return match;
  }

  std::vector<SourcePlace> places_at(uint64_t address, const std::optional<Dwarf_Die>& function) {
    std::vector<Dwarf_Die> calls;
    if (function) {
      calls.push_back(*function);
      add_inlined(*function, address, calls, 0);
    }
    std::vector<SourcePlace> places(std::max<size_t>(calls.size(), 1));
    if (address >= dropped_end_) read_line(address, places[0]);
    for (size_t i = 0; i < calls.size(); ++i) {
      Dwarf_Die& call = calls[calls.size() - 1 - i];
      places[i].function = names_.of(call, is_cpp_);
      if (i + 1 < calls.size()) read_call_site(call, places[i + 1]);
    }
    return places;
  }

 private:
  using Ranges = std::vector<RangeMap<Dwarf_Die>::Range>;

  // libdw reads a split unit by itself once it has the skeleton's addresses as its own sections.
  Dwarf_Die with_split_part() {
    uint64_t id = 0;
    uint8_t type = 0;
    dwarf_cu_info(die_.cu, nullptr, &type, nullptr, nullptr, &id, nullptr, nullptr);
    const auto found = info_.split_units.find(id);
    if (type != DW_UT_skeleton || found == info_.split_units.end()) return die_;
    DwarfSections sections = found->second;
    for (const auto& [name, data] : info_.skeleton_sections) {
      sections[name + ".dwo"] =
          data.slice(name == ".debug_addr"
                         ? offset_of(die_, DW_AT_addr_base) + offset_of(die_, DW_AT_GNU_addr_base)
                         : offset_of(die_, DW_AT_GNU_ranges_base));
    }
    split_ = open_dwarf(dwarf_only_file(info_.original, sections));
    Dwarf_CU* unit = nullptr;
    Dwarf_Die part;
    while (split_ &&
           dwarf_get_units(split_.get(), unit, &unit, nullptr, &type, &part, nullptr) == 0) {
      if (type != DW_UT_split_compile) continue;
      dwarf_lowpc(&die_, &split_base_);
      return part;
    }
    return die_;
  }

  void list_functions() {
    Ranges ranges;
    Dwarf_Die whole = with_split_part();
    is_cpp_ = is_cpp(whole);
    add_functions(whole, ranges, 0);
    functions_.emplace(std::move(ranges));
  }

  void add_functions(const Dwarf_Die& parent, Ranges& ranges, unsigned depth) {
    for_each_child(parent, [&](Dwarf_Die& die) {
      const int tag = dwarf_tag(&die);
      if (!can_hold_functions(tag) || dwarf_hasattr(&die, DW_AT_declaration) != 0) return true;
      if (tag == DW_TAG_subprogram) {
        for_each_range(die, split_base_, [&](uint64_t start, uint64_t end) {
          if (note_range(start, end)) ranges.push_back({start, end, die});
        });
      }
      if (depth < kDeepestNesting) add_functions(die, ranges, depth + 1);
      return true;
    });
  }

  // Returns whether a scope under `parent` holds the address.
  bool add_inlined(const Dwarf_Die& parent, uint64_t address, std::vector<Dwarf_Die>& calls,
                   unsigned depth) const {
    bool found = false;
    for_each_child(parent, [&](Dwarf_Die& die) {
      const int tag = dwarf_tag(&die);
      if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) return true;
      bool has_ranges = false;
      for_each_range(die, split_base_, [&](uint64_t start, uint64_t end) {
        has_ranges = true;
        found = found || (start <= address && address < end);
      });
      // In DWARF 4, gcc can start a list with an empty range that reads as its end.
      if (!found && has_ranges) return true;
      const size_t before = calls.size();
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(die);
      if (depth < kDeepestNesting && add_inlined(die, address, calls, depth + 1)) found = true;
      if (!found) calls.resize(before);
      return !found;
    });
    return found;
  }

  void set_file(const char* file, SourcePlace& place) {
    Dwarf_Attribute attribute;
    const char* directory = dwarf_formstring(dwarf_attr(&die_, DW_AT_comp_dir, &attribute));
    if (file == nullptr) return;
    const bool is_relative = *file != '/' && directory != nullptr && *directory == '/';
    place.file = is_relative ? fmt::format("{}/{}", directory, file) : file;
  }

  void read_line(uint64_t address, SourcePlace& place) {
    Dwarf_Line* line = dwarf_getsrc_die(&die_, address);
    int number = 0;
    if (line == nullptr || dwarf_lineno(line, &number) != 0) return;
    set_file(dwarf_linesrc(line, nullptr, nullptr), place);
    place.line = static_cast<unsigned>(number);
  }

  void read_call_site(Dwarf_Die& call, SourcePlace& place) {
    Dwarf_Files* files = nullptr;
    const std::optional<uint64_t> file = number_of(call, DW_AT_call_file);
    if (!file || dwarf_getsrcfiles(&die_, &files, nullptr) != 0) return;
    set_file(dwarf_filesrc(files, *file, nullptr, nullptr), place);
    place.line = static_cast<unsigned>(number_of(call, DW_AT_call_line).value_or(0));
  }

  const DebugInfo& info_;
  DwarfNames& names_;
  Dwarf_Die die_;
  bool is_cpp_ = false;
  uint64_t dropped_end_ = 0;
  std::shared_ptr<Dwarf> split_;
  Dwarf_Addr split_base_ = 0;
  std::optional<RangeMap<Dwarf_Die>> functions_;
};

SourceReader::SourceReader(const DebugInfo& info)
    : alternate_(open_dwarf(info.readable_alternate)),
      dwarf_(open_dwarf(info.readable)),
      names_(std::make_unique<DwarfNames>()) {
  if (!dwarf_) return;
  if (alternate_) dwarf_setalt(dwarf_.get(), alternate_.get());
  // .debug_aranges would be quicker, but clang and some linkers leave units out of it.
  std::vector<RangeMap<Unit*>::Range> ranges;
  Dwarf_CU* next = nullptr;
  uint8_t type = 0;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf_.get(), next, &next, nullptr, &type, &die, nullptr) == 0) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    Unit* unit = units_.emplace_back(std::make_unique<Unit>(info, *names_, die)).get();
    for_each_range(die, 0, [&](uint64_t start, uint64_t end) {
      if (unit->note_range(start, end)) ranges.push_back({start, end, unit});
    });
  }
  by_address_ = RangeMap<Unit*>(std::move(ranges));
}

SourceReader::~SourceReader() = default;

std::vector<SourcePlace> SourceReader::places_at(uint64_t address, const Function* symbol) {
  Unit* best = nullptr;
  Unit::Match best_match;
  by_address_.for_each_at(address, [&](const auto& unit) {
    const Unit::Match match = unit.value->match(address, symbol);
    if (best == nullptr || match.is_exact || (match.function && !best_match.function)) {
      best = unit.value;
      best_match = match;
    }
    return !match.is_exact;
  });
  return best != nullptr ? best->places_at(address, best_match.function)
                         : std::vector<SourcePlace>();
}

}  // namespace pack::symbols
