#include "formats/elf/unwind_tables.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <span>

namespace pack::inline formats {
namespace {

bool has_contents(const ElfFile& file, std::string_view name) {
  const ElfSection* section = file.section(name);
  // An .eh_frame of four bytes is only its terminator.
  return section != nullptr && section->data.size() > 4;
}

// Start-up code brings tables of its own, so their mere presence says little. This asks about the
// first of `functions` that the file has.
bool lacks_table_for(const ElfFile& file, const ElfFile& with_symbols, const Strings& functions) {
  std::optional<uint64_t> address;
  with_symbols.for_each_symbol([&](const ElfSymbol& symbol) {
    if (!address && symbol.is_function && has(functions, symbol.name)) address = symbol.address;
  });
  if (!address) return false;
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> tables(dwarf_getcfi_elf(file.handle()),
                                                               dwarf_cfi_end);
  Dwarf_Frame* frame = nullptr;
  const bool covered = tables && dwarf_cfi_addrframe(tables.get(), *address, &frame) == 0;
  std::free(frame);
  return !covered;
}

// For a file with no symbols to ask about. Real tables take about a tenth of the code's size.
bool has_too_few_tables(const ElfFile& file) {
  const ElfSection* text = file.section(".text");
  const ElfSection* tables = file.section(".eh_frame");
  return text != nullptr && text->size > 64 * kKiB &&
         (tables == nullptr || tables->size < text->size / 200);
}

}  // namespace

std::vector<Fault> unwinding_obstacles(const ElfFile& file, const ElfFile& with_symbols) {
  if (file.section(".gopclntab") != nullptr) {
    return {{"is a Go program, which stock perf cannot unwind",
             "for that, record it with `--call-graph fp`"}};
  }
  const bool has_tables = file.has_eh_frame_header() || has_contents(file, ".eh_frame");
  std::vector<Fault> obstacles;
  if (!has_tables || lacks_table_for(file, with_symbols, {"main"}) ||
      (!with_symbols.has_symbol_table() && has_too_few_tables(file))) {
    obstacles.push_back(
        {"has no unwind tables for its own code, so stock perf's stacks stop there",
         "compile it with -fasynchronous-unwind-tables (Rust: -C force-unwind-tables=yes)"});
  } else if (lacks_table_for(file, with_symbols, {"__libc_start_main"})) {
    obstacles.push_back(
        {"has a C library with no unwind tables, as musl often is, so stock perf's stacks stop at "
         "system calls",
         "link it with one that was compiled with -fasynchronous-unwind-tables"});
  }
  if (has_tables && !file.has_eh_frame_header()) {
    obstacles.push_back({"has no .eh_frame_hdr, so stock perf gives it stacks of one frame",
                         "link it with -Wl,--eh-frame-hdr"});
  }
  return obstacles;
}

std::vector<uint64_t> starts_of_unwind_entries(const ElfFile& file) {
  const ElfSection* section = file.section(".eh_frame");
  if (section == nullptr) return {};
  std::string copy(section->data);
  Elf_Data data{copy.data(), ELF_T_BYTE, EV_CURRENT, copy.size(), 0, 1};
  const auto* ident = reinterpret_cast<const unsigned char*>(file.data().data());
  // Those common entries whose members have the one encoding that compilers use.
  std::set<Dwarf_Off> usual;
  std::vector<uint64_t> starts;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(ident, &data, true, at, &next, &entry) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      const std::span bytes(entry.cie.augmentation_data, entry.cie.augmentation_data_size);
      if (!bytes.empty() && bytes.back() == (DW_EH_PE_pcrel | DW_EH_PE_sdata4)) usual.insert(at);
    } else if (usual.contains(entry.fde.CIE_pointer)) {
      const auto field = static_cast<size_t>(entry.fde.start - static_cast<uint8_t*>(data.d_buf));
      starts.push_back(section->address + field +
                       static_cast<uint64_t>(load_le<int32_t>(copy, field)));
    }
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace pack::inline formats
