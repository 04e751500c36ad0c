#include "elf/elf_file.h"

#include <gelf.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace pack {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kDlopenNote = 0x407c0c0a;
// Bounds the walks along version records, whose counts and links come from the file.
constexpr uint64_t kMostVersions = 4096;

std::string_view part_of(std::string_view data, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset < data.size() ? data.substr(offset, size) : std::string_view();
}

std::string c_string(std::string_view data, uint64_t offset = 0) {
  const std::string_view rest = part_of(data, offset, 64 * kKiB);
  return std::string(rest.substr(0, rest.find('\0')));
}

uint64_t end_of(uint64_t offset, uint64_t size) {
  return size > UINT64_MAX - offset ? UINT64_MAX : offset + size;
}

Strings search_path(const std::string& text) {
  Strings directories;
  for (const std::string_view directory : split(text, ':')) {
    if (!directory.empty()) directories.emplace_back(directory);
  }
  return directories;
}

std::vector<DlopenNeed> parse_dlopen_note(const std::string& text) {
  std::vector<DlopenNeed> needs;
  try {
    for (const Json& item : Json::parse(text, ".note.dlopen").items()) {
      const std::string priority = item["priority"].text();
      needs.push_back({item["soname"].texts(), priority.empty() ? "recommended" : priority});
    }
  } catch (const Error&) {
    // The loader never reads this note, so a broken one does not stop the program.
  }
  return needs;
}

void read_version_needs(std::string_view records, uint64_t count, std::string_view strings,
                        Linkage& linkage) {
  for (uint64_t i = 0; i < std::min(count, kMostVersions) && !records.empty(); ++i) {
    const std::string library =
        c_string(strings, load_le<uint32_t>(records, offsetof(Elf64_Verneed, vn_file)));
    std::string_view aux =
        part_of(records, load_le<uint32_t>(records, offsetof(Elf64_Verneed, vn_aux)));
    const auto versions = load_le<uint16_t>(records, offsetof(Elf64_Verneed, vn_cnt));
    for (unsigned v = 0; v < versions && linkage.versions_needed.size() < kMostVersions; ++v) {
      if ((load_le<uint16_t>(aux, offsetof(Elf64_Vernaux, vna_flags)) & VER_FLG_WEAK) == 0) {
        linkage.versions_needed.push_back(
            {library,
             c_string(strings, load_le<uint32_t>(aux, offsetof(Elf64_Vernaux, vna_name)))});
      }
      aux = part_of(aux, load_le<uint32_t>(aux, offsetof(Elf64_Vernaux, vna_next)));
    }
    records = part_of(records, load_le<uint32_t>(records, offsetof(Elf64_Verneed, vn_next)));
  }
}

void read_version_definitions(std::string_view records, uint64_t count, std::string_view strings,
                              Linkage& linkage) {
  for (uint64_t i = 0; i < std::min(count, kMostVersions) && !records.empty(); ++i) {
    const auto aux = load_le<uint32_t>(records, offsetof(Elf64_Verdef, vd_aux));
    linkage.versions_defined.push_back(c_string(strings, load_le<uint32_t>(records, aux)));
    records = part_of(records, load_le<uint32_t>(records, offsetof(Elf64_Verdef, vd_next)));
  }
}

}  // namespace

std::optional<ElfFile> ElfFile::open(Bytes data) {
  static const bool ready = elf_version(EV_CURRENT) != EV_NONE;
  if (!ready || !has_elf_magic(data)) return std::nullopt;
  ElfFile file;
  file.data_ = std::move(data);
  file.elf_.reset(elf_memory(const_cast<char*>(file.data_.data()), file.data_.size()), elf_end);
  GElf_Ehdr header;
  if (!file.elf_ || gelf_getehdr(file.handle(), &header) == nullptr) return std::nullopt;
  file.type_ = header.e_type;
  file.machine_ = header.e_machine;
  file.is_64_bit_ = header.e_ident[EI_CLASS] == ELFCLASS64;
  file.entry_ = header.e_entry;
  file.headers_end_ = end_of(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize);
  file.extent_ = std::max(file.headers_end_,
                          end_of(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize));
  file.read_sections();
  file.read_segments();
  return file;
}

void ElfFile::read_sections() {
  size_t names = 0;
  size_t count = 0;
  if (elf_getshdrstrndx(handle(), &names) != 0 || elf_getshdrnum(handle(), &count) != 0) return;
  sections_.reserve(count);
  for (Elf_Scn* scn = elf_nextscn(handle(), nullptr); scn != nullptr;
       scn = elf_nextscn(handle(), scn)) {
    GElf_Shdr header;
    if (gelf_getshdr(scn, &header) == nullptr) continue;
    const char* name = elf_strptr(handle(), names, header.sh_name);
    ElfSection section{name != nullptr ? name : "",
                       header.sh_type,
                       (header.sh_flags & SHF_ALLOC) != 0,
                       header.sh_addr,
                       header.sh_size,
                       {},
                       (header.sh_flags & SHF_EXECINSTR) != 0,
                       (header.sh_flags & SHF_COMPRESSED) != 0,
                       std::max<uint64_t>(header.sh_addralign, 1)};
    if (header.sh_type != SHT_NOBITS) {
      section.data = part_of(data_.view(), header.sh_offset, header.sh_size);
      extent_ = std::max(extent_, end_of(header.sh_offset, header.sh_size));
    }
    if (header.sh_type == SHT_NOTE) {
      read_notes(header.sh_offset, header.sh_size, header.sh_addralign);
    }
    sections_.push_back(std::move(section));
  }
}

void ElfFile::read_segments() {
  // A debug file keeps the program headers of its program, but not what they point at.
  const ElfSection* text = section(".text");
  size_t count = 0;
  if ((text != nullptr && text->type == SHT_NOBITS) || elf_getphdrnum(handle(), &count) != 0) {
    return;
  }
  std::optional<GElf_Phdr> dynamic;
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr header;
    if (gelf_getphdr(handle(), static_cast<int>(i), &header) == nullptr) return;
    if (header.p_type == PT_LOAD) {
      lowest_ = std::min(lowest_, header.p_paddr);
      highest_ = std::max(highest_, end_of(header.p_paddr, header.p_memsz));
      loads_.push_back(
          {header.p_vaddr, header.p_offset, header.p_filesz, (header.p_flags & PF_X) != 0});
      if (header.p_filesz > 0) {
        extent_ = std::max(extent_, end_of(header.p_offset, header.p_filesz));
      }
    }
    if (header.p_type == PT_INTERP) linkage_.interpreter = c_string(data_.view(), header.p_offset);
    if (header.p_type == PT_DYNAMIC) dynamic = header;
    if (header.p_type == PT_GNU_EH_FRAME) has_eh_frame_header_ = header.p_filesz > 0;
    if (header.p_type == PT_NOTE && sections_.empty()) {
      read_notes(header.p_offset, header.p_filesz, header.p_align);
    }
  }
  if (dynamic) read_dynamic(dynamic->p_offset, dynamic->p_filesz);
}

void ElfFile::read_notes(uint64_t offset, uint64_t size, uint64_t alignment) {
  Elf_Data* notes = elf_getdata_rawchunk(handle(), static_cast<int64_t>(offset), size,
                                         alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  if (notes == nullptr) return;
  const std::string_view bytes(static_cast<const char*>(notes->d_buf), notes->d_size);
  GElf_Nhdr note;
  size_t name_at = 0;
  size_t value_at = 0;
  for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name_at, &value_at)) > 0;) {
    const std::string_view owner = part_of(bytes, name_at, note.n_namesz);
    const std::string_view value = part_of(bytes, value_at, note.n_descsz);
    // Every consumer needs two bytes to make a path of the id, and none takes more than 64.
    const bool usable = value.size() >= 2 && value.size() <= 64;
    if (owner == "GNU\0"sv && note.n_type == NT_GNU_BUILD_ID && usable) build_id_ = to_hex(value);
    if (owner == "FDO\0"sv && note.n_type == kDlopenNote) {
      for (DlopenNeed& need : parse_dlopen_note(c_string(value))) {
        linkage_.dlopen.push_back(std::move(need));
      }
    }
  }
}

void ElfFile::read_dynamic(uint64_t offset, uint64_t size) {
  Elf_Data* table = elf_getdata_rawchunk(handle(), static_cast<int64_t>(offset), size, ELF_T_DYN);
  if (table == nullptr) return;
  has_dynamic_ = true;
  std::map<int64_t, uint64_t> values;
  std::vector<uint64_t> needed;
  GElf_Dyn item;
  for (int i = 0; gelf_getdyn(table, i, &item) != nullptr && item.d_tag != DT_NULL; ++i) {
    values[item.d_tag] = item.d_un.d_val;
    if (item.d_tag == DT_NEEDED) needed.push_back(item.d_un.d_val);
  }
  const std::string_view strings = at_address(values[DT_STRTAB]);
  const auto text = [&](int64_t tag) {
    return values.contains(tag) ? c_string(strings, values[tag]) : "";
  };
  for (const uint64_t name : needed) linkage_.needed.push_back(c_string(strings, name));
  // glibc opens the unwinder for these at run time, and aborts without it.
  for (const std::string_view function :
       {"pthread_exit\0"sv, "pthread_cancel\0"sv, "\0backtrace\0"sv}) {
    if (has(linkage_.needed, "libc.so.6") &&
        contains(strings.substr(0, values[DT_STRSZ]), function)) {
      linkage_.dlopen.push_back({{"libgcc_s.so.1"}, "recommended"});
      break;
    }
  }
  linkage_.soname = text(DT_SONAME);
  linkage_.rpath = search_path(text(DT_RPATH));
  linkage_.runpath = search_path(text(DT_RUNPATH));
  linkage_.skips_default_dirs = (values[DT_FLAGS_1] & DF_1_NODEFLIB) != 0;
  linkage_.is_pie = (values[DT_FLAGS_1] & DF_1_PIE) != 0;
  read_version_needs(at_address(values[DT_VERNEED]), values[DT_VERNEEDNUM], strings, linkage_);
  read_version_definitions(at_address(values[DT_VERDEF]), values[DT_VERDEFNUM], strings, linkage_);
}

std::string_view ElfFile::at_address(uint64_t address) const {
  for (const ElfSegment& load : loads_) {
    if (address >= load.address && address - load.address < load.size) {
      return part_of(part_of(data_.view(), load.offset, load.size), address - load.address);
    }
  }
  return {};
}

std::optional<Arch> ElfFile::arch() const {
  const bool little_endian = load_le<uint8_t>(data_.view(), EI_DATA) == ELFDATA2LSB;
  return is_64_bit_ && little_endian ? arch_of_machine(machine_) : std::nullopt;
}

std::string ElfFile::machine_name() const {
  if (const std::optional<Arch> known = arch()) return to_string(*known);
  if (machine_ == EM_386) return "32-bit x86";
  if (machine_ == EM_ARM) return "32-bit Arm";
  return fmt::format("{}-bit ELF machine {}", is_64_bit_ ? 64 : 32, machine_);
}

bool ElfFile::same_machine(const ElfFile& other) const {
  return machine_ == other.machine_ && is_64_bit_ == other.is_64_bit_;
}

bool ElfFile::is_relocatable() const {
  return type_ == ET_REL;
}

bool ElfFile::is_loadable() const {
  return (type_ == ET_EXEC || type_ == ET_DYN) && !loads_.empty();
}

bool ElfFile::is_program() const {
  if (!is_loadable()) return false;
  if (type_ == ET_EXEC || linkage_.is_pie) return true;
  // Old linkers do not mark a PIE; and libc.so.6 can be run, but is a library.
  return linkage_.soname.empty() && (!linkage_.interpreter.empty() || !has_dynamic_) && entry_ != 0;
}

bool ElfFile::has_trailer() const {
  return data_.view().find_first_not_of('\0', extent_) != std::string_view::npos;
}

const ElfSection* ElfFile::section(std::string_view name) const {
  const auto it = std::ranges::find(sections_, name, &ElfSection::name);
  return it == sections_.end() ? nullptr : &*it;
}

std::optional<std::pair<std::string, uint32_t>> ElfFile::debuglink() const {
  const ElfSection* link = section(".gnu_debuglink");
  if (link == nullptr || link->data.size() < 8) return std::nullopt;
  return std::pair(c_string(link->data), load_le<uint32_t>(link->data, link->data.size() - 4));
}

std::optional<std::pair<std::string, std::string>> ElfFile::debugaltlink() const {
  const ElfSection* link = section(".gnu_debugaltlink");
  if (link == nullptr || link->data.empty()) return std::nullopt;
  const std::string path = c_string(link->data);
  return std::pair(path, to_hex(part_of(link->data, path.size() + 1)));
}

bool ElfFile::has_symbol_table() const {
  return std::ranges::any_of(sections_, [](const ElfSection& s) { return s.type == SHT_SYMTAB; });
}

bool ElfFile::has_dwarf() const {
  return std::ranges::any_of(sections_, [](const ElfSection& s) {
    return (s.name == ".debug_info" || s.name == ".zdebug_info") && !s.data.empty();
  });
}

std::vector<std::string_view> ElfFile::code() const {
  std::vector<std::string_view> segments;
  for (const ElfSegment& load : loads_) {
    const uint64_t headers = load.offset == 0 ? headers_end_ : 0;
    if (load.executable) {
      segments.push_back(part_of(part_of(data_.view(), load.offset, load.size), headers));
    }
  }
  return segments;
}

void ElfFile::for_each_symbol(const std::function<void(const ElfSymbol&)>& visit,
                              bool dynamic) const {
  const uint32_t wanted = dynamic ? SHT_DYNSYM : SHT_SYMTAB;
  for (Elf_Scn* scn = elf_nextscn(handle(), nullptr); scn != nullptr;
       scn = elf_nextscn(handle(), scn)) {
    GElf_Shdr table;
    if (gelf_getshdr(scn, &table) == nullptr || table.sh_type != wanted) continue;
    Elf_Data* data = elf_getdata(scn, nullptr);
    GElf_Sym symbol;
    for (int i = 1; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(handle(), table.sh_link, symbol.st_name);

      if (name == nullptr || *name == '\0' || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_shndx >= SHN_LORESERVE || symbol.st_shndx > sections_.size()) {
        continue;
      }
      const unsigned binding = GELF_ST_BIND(symbol.st_info);
      const unsigned type = GELF_ST_TYPE(symbol.st_info);
      const size_t home = symbol.st_shndx - 1U;
      visit({name, symbol.st_value, symbol.st_size, type == STT_FUNC, binding == STB_GLOBAL,
             binding == STB_WEAK, sections_[home].executable, type == STT_OBJECT, home});
    }
  }
}

std::vector<ElfRelocation> ElfFile::relocations(std::string_view name) const {
  const ElfSection* wanted = section(name);
  if (wanted == nullptr || wanted->type != SHT_RELA) return {};
  Elf_Scn* scn = elf_getscn(handle(), static_cast<size_t>(wanted - sections_.data()) + 1);
  GElf_Shdr header;
  GElf_Shdr table{};
  if (gelf_getshdr(scn, &header) == nullptr) return {};
  Elf_Scn* symbols = elf_getscn(handle(), header.sh_link);
  gelf_getshdr(symbols, &table);
  Elf_Data* symbol_data = elf_getdata(symbols, nullptr);
  Elf_Data* data = elf_getdata(scn, nullptr);

  std::vector<ElfRelocation> all;
  GElf_Rela entry;
  for (int i = 0; gelf_getrela(data, i, &entry) != nullptr; ++i) {
    ElfRelocation& relocation = all.emplace_back();
    relocation.offset = entry.r_offset;
    relocation.type = static_cast<uint32_t>(GELF_R_TYPE(entry.r_info));
    relocation.addend = entry.r_addend;
    GElf_Sym symbol;
    if (!gelf_getsym(symbol_data, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol)) continue;
    const char* symbol_name = elf_strptr(handle(), table.sh_link, symbol.st_name);
    relocation.symbol = symbol_name != nullptr ? symbol_name : "";
    relocation.symbol_value = symbol.st_value;
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx <= sections_.size()) {
      relocation.symbol_section = symbol.st_shndx - 1U;
    }
  }
  return all;
}

}  // namespace pack
