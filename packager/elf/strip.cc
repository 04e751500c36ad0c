#include "elf/strip.h"

#include <fcntl.h>
#include <gelf.h>

#include "base/error.h"

#include "base/process.h"

namespace pack {
namespace {

bool is_debugging_data(const std::string& section) {
  for (const char* prefix : {".debug", ".zdebug", ".gdb_index", ".stab", ".symtab", ".strtab",
                             ".shstrtab", ".rel", ".line", ".gnu_debugaltlink", ".gnu.debuglto"}) {
    if (section.starts_with(prefix)) return !section.ends_with("debug_frame");
  }
  return false;
}

// Lets `edit` change each section of a file, and moves nothing.
void edit_sections(const fs::path& path,
                   const std::function<void(Elf*, Elf_Scn*, GElf_Shdr&)>& edit) {
  const Fd file = open_file(path, O_RDWR);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_RDWR, nullptr),
                                                elf_end);
  for (Elf_Scn* scn = elf_nextscn(elf.get(), nullptr); scn != nullptr;
       scn = elf_nextscn(elf.get(), scn)) {
    GElf_Shdr header;
    if (gelf_getshdr(scn, &header) != nullptr) edit(elf.get(), scn, header);
  }
  elf_flagelf(elf.get(), ELF_C_SET, ELF_F_LAYOUT | ELF_F_PERMISSIVE);
  if (elf_update(elf.get(), ELF_C_WRITE) < 0) {
    fail("libelf cannot rewrite the file: {}", elf_errmsg(-1));
  }
}

// In a static program .rela.plt links to .symtab, though it uses no symbol. For that link's sake
// eu-strip silently keeps the whole table.
void unlink_symbol_table(Elf* elf, Elf_Scn* scn, GElf_Shdr& header) {
  GElf_Shdr linked;
  if (header.sh_type == SHT_RELA && (header.sh_flags & SHF_ALLOC) != 0 &&
      gelf_getshdr(elf_getscn(elf, header.sh_link), &linked) != nullptr &&
      linked.sh_type == SHT_SYMTAB) {
    header.sh_link = 0;
    gelf_update_shdr(scn, &header);
  }
}

void blank_mapping_symbols(Elf* elf, Elf_Scn* scn, GElf_Shdr& header) {
  Elf_Data* data = header.sh_type == SHT_SYMTAB ? elf_getdata(scn, nullptr) : nullptr;
  GElf_Sym symbol;
  for (int i = 1; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
    if (GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE || name == nullptr || *name != '$') continue;
    symbol.st_name = 0;
    gelf_update_sym(data, i, &symbol);
  }
}

}  // namespace

ElfFile strip(const ElfFile& file, Strip what, const std::string& name) {
  const TempDir scratch;
  write_file(scratch / "in", file.data());
  Strings argv{"eu-strip", "-o", "out", "in"};
  if (what == Strip::dwarf) {
    argv.emplace_back("--strip-debug");
  } else {
    edit_sections(scratch / "in", unlink_symbol_table);
  }
  for (const ElfSection& section : file.sections()) {
    if (!section.allocated && !section.name.empty() && !is_debugging_data(section.name)) {
      argv.push_back("--keep-section=" + section.name);
    }
  }
  // eu-strip can exit with 0 and write nothing of use, so its result is compared with its input.
  const Outcome outcome = run({.argv = argv, .package = "elfutils", .directory = scratch.path()});
  if (outcome.status == 0 && is_file(scratch / "out")) {
    const std::optional<ElfFile> result = ElfFile::open(read_file(scratch / "out"));
    if (result && !result->is_truncated() && result->build_id() == file.build_id() &&
        result->code() == file.code()) {
      return *result;
    }
  }
  fail(
      "eu-strip could not rewrite {} without damaging it{}\n  set `symbols: {{guest: keep}}` to "
      "leave programs untouched",
      name, quote_tail(outcome.errors, 3));
}

ElfFile without_mapping_symbols(const ElfFile& file) {
  if (file.arch() != Arch::riscv64 || !file.has_symbol_table()) return file;
  const TempDir scratch;
  write_file(scratch / "file", file.data());
  edit_sections(scratch / "file", blank_mapping_symbols);
  return ElfFile::open(read_file(scratch / "file")).value_or(file);
}

}  // namespace pack
