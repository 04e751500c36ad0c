#include "formats/elf/strip.h"

#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/process.h"
#include "formats/archive/decoder.h"
#include "formats/elf/section_table.h"

namespace pack::inline formats {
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
    fail("damaged-elf", "libelf cannot rewrite the file: {}", elf_errmsg(-1));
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

// Go's linker puts the section table into the segment of the code. eu-strip writes a new one at the
// end and blanks the old, but a file with no build id is known by the bytes of that segment.
void restore_old_section_table(const ElfFile& original, const fs::path& stripped) {
  GElf_Ehdr header;
  if (gelf_getehdr(original.handle(), &header) == nullptr) return;
  const bool is_loaded = std::ranges::any_of(original.segments(), [&](const ElfSegment& segment) {
    return header.e_shoff - segment.offset < segment.size;
  });
  if (!is_loaded) return;
  const Bytes table =
      original.data().slice(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);
  const Fd file = open_file(stripped, O_WRONLY);
  lseek(file.get(), static_cast<off_t>(header.e_shoff), SEEK_SET);
  write_all(file.get(), table.view(), stripped.native());
}

// The header of a section that zstd compressed.
std::optional<GElf_Chdr> zstd_header(const ElfFile& file, size_t number) {
  constexpr uint32_t kZstd = 2;
  GElf_Chdr header;
  const bool is_zstd = file.sections()[number - 1].compressed &&
                       gelf_getchdr(elf_getscn(file.handle(), number), &header) != nullptr &&
                       header.ch_type == kZstd;
  return is_zstd ? std::optional(header) : std::nullopt;
}

}  // namespace

ElfFile without_zstd_sections(const ElfFile& file, const std::string& name) {
  if (std::ranges::none_of(file.sections(), &ElfSection::compressed)) return file;
  std::vector<Section> table = section_table(file);
  std::deque<Bytes> unpacked;
  uint64_t kept = UINT64_MAX;
  for (size_t i = 1; i < table.size(); ++i) {
    const std::optional<GElf_Chdr> packed = zstd_header(file, i);
    if (!packed) continue;
    const Bytes stream = Bytes::borrow(file.sections()[i - 1].data)
                             .slice(gelf_fsize(file.handle(), ELF_T_CHDR, 1, EV_CURRENT));
    Section& section = table[i];
    section.appended = unpacked.emplace_back(decompress_if_needed(stream, name)).view();
    if (section.appended.size() != packed->ch_size) {
      fail("damaged-elf", "{} is damaged: its section {} does not unpack\n  copy or build it again",
           name, section.name);
    }
    section.header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    section.header.sh_addralign = packed->ch_addralign;
    kept = std::min(kept, section.header.sh_offset);
  }
  if (unpacked.empty()) return file;
  // The compressed bytes are cut off, unless something that is loaded lies behind them.
  const auto lies_behind = [&](const Section& section) {
    return section.header.sh_type != SHT_NOBITS && section.header.sh_offset >= kept;
  };
  if (std::ranges::any_of(table,
                          [&](const Section& s) { return s.is_allocated() && lies_behind(s); })) {
    kept = UINT64_MAX;
  }
  for (size_t i = 1; i < table.size(); ++i) {
    if (!lies_behind(table[i]) || !table[i].appended.empty()) continue;
    table[i].appended = file.sections()[i - 1].data;
    table[i].header.sh_offset = 0;
  }
  return with_section_table(file, table, kept).value_or(file);
}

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
  const Outcome outcome =
      run_program({.argv = argv, .package = "elfutils", .directory = scratch.path()});
  if (outcome.status == 0 && is_file(scratch / "out")) {
    restore_old_section_table(file, scratch / "out");
    const std::optional<ElfFile> result = ElfFile::open(read_file(scratch / "out"));
    if (result && !result->is_truncated() && result->build_id() == file.build_id() &&
        result->loads_like(file)) {
      return *result;
    }
  }
  // What an image holds must not depend on the room in $TMPDIR.
  const bool is_the_hosts_fault =
      outcome.status > 128 ||
      std::ranges::any_of(std::array{"cannot write", "No space", "quota", "too large",
                                     "out of memory", "cannot open"},
                          [&](const char* words) { return contains(outcome.errors, words); });
  if (is_the_hosts_fault)
    fail("program-failed", "eu-strip failed on {}{}", name, quote_tail(outcome.errors, 3));
  return file;
}

ElfFile without_mapping_symbols(const ElfFile& file) {
  if (file.arch() != Arch::riscv64) return file;
  bool has_some = false;
  file.for_each_symbol([&](const ElfSymbol& symbol) {
    has_some = has_some || (!symbol.is_function && symbol.name.starts_with('$'));
  });
  if (!has_some) return file;
  const TempDir scratch;
  write_file(scratch / "file", file.data());
  edit_sections(scratch / "file", blank_mapping_symbols);
  return ElfFile::open(read_file(scratch / "file")).value_or(file);
}

}  // namespace pack::inline formats
