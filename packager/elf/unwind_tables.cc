#include "elf/unwind_tables.h"

#include <elfutils/libdw.h>

#include <cstdlib>

#include "base/error.h"

namespace pack {
namespace {

bool has_contents(const ElfFile& file, std::string_view name) {
  const ElfSection* section = file.section(name);
  // An .eh_frame of four bytes is only its terminator.
  return section != nullptr && section->data.size() > 4;
}

// The C library's start-up code brings tables of its own, so their mere presence says little
// about the program. `main` is the one function that is sure to be the user's.
bool main_lacks_table(const ElfFile& file, const ElfFile& with_symbols) {
  std::optional<uint64_t> main;
  with_symbols.for_each_symbol([&](const ElfSymbol& symbol) {
    if (symbol.is_function && symbol.name == "main") main = symbol.address;
  });
  if (!main) return false;
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> tables(dwarf_getcfi_elf(file.handle()),
                                                               dwarf_cfi_end);
  Dwarf_Frame* frame = nullptr;
  const bool covered = tables && dwarf_cfi_addrframe(tables.get(), *main, &frame) == 0;
  std::free(frame);  // NOLINT(*-no-malloc): libdw allocated it
  return !covered;
}

}  // namespace

Strings unwinding_obstacles(const ElfFile& file, const ElfFile* with_symbols) {
  if (file.section(".gopclntab") != nullptr) {
    return {"is a Go program, which has no .eh_frame: record it with `--call-graph fp`"};
  }
  const bool has_tables = file.has_eh_frame_header() || has_contents(file, ".eh_frame");
  Strings obstacles;
  if (!has_tables || (with_symbols != nullptr && main_lacks_table(file, *with_symbols))) {
    obstacles.emplace_back(
        "has no unwind tables for its own code, so its stacks will stop there: compile it with "
        "-fasynchronous-unwind-tables (Rust: -C force-unwind-tables=yes)");
  }
  if (has_tables && !file.has_eh_frame_header()) {
    obstacles.emplace_back(
        "has no .eh_frame_hdr, so stock perf gives it stacks of one frame: link it with "
        "-Wl,--eh-frame-hdr");
  }
  return obstacles;
}

}  // namespace pack
