#include "formats/elf/headers.h"

#include <gelf.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kDlopenNote = 0x407c0c0a;
// Bounds the walks along version records, whose counts and links come from the file.
constexpr uint64_t kMostVersions = 4096;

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

void read_dlopen_note(const std::string& text, std::vector<DlopenNeed>& needs) {
  try {
    for (const Json& item : Json::parse(text, ".note.dlopen").items()) {
      const std::string priority = item["priority"].text();
      needs.push_back({item["soname"].texts()});
      if (priority == "required") needs.back().priority = DlopenNeed::Priority::required;
      if (priority == "suggested") needs.back().priority = DlopenNeed::Priority::suggested;
    }
  } catch (const Error&) {
    // The loader never reads this note, so a broken one does not stop the program.
  }
}

void read_version_needs(std::string_view records, uint64_t count, std::string_view strings,
                        Linkage& linkage) {
  std::vector<Linkage::VersionNeed>& needs = linkage.versions_needed;
  for (uint64_t i = 0; i < std::min(count, kMostVersions) && !records.empty(); ++i) {
    const auto library = load_le<Elf64_Verneed>(records, 0);
    std::string_view aux = part_of(records, library.vn_aux);
    for (unsigned v = 0; v < library.vn_cnt && needs.size() < kMostVersions; ++v) {
      const auto version = load_le<Elf64_Vernaux>(aux, 0);
      linkage.version_names[version.vna_other] = c_string(strings, version.vna_name);
      if ((version.vna_flags & VER_FLG_WEAK) == 0) {
        needs.push_back({c_string(strings, library.vn_file), c_string(strings, version.vna_name)});
      }
      aux = part_of(aux, version.vna_next);
    }
    records = part_of(records, library.vn_next);
  }
}

void read_version_definitions(std::string_view records, uint64_t count, std::string_view strings,
                              Linkage& linkage) {
  for (uint64_t i = 0; i < std::min(count, kMostVersions) && !records.empty(); ++i) {
    const auto aux = load_le<uint32_t>(records, offsetof(Elf64_Verdef, vd_aux));
    linkage.versions_defined.push_back(c_string(strings, load_le<uint32_t>(records, aux)));
    if (const auto own = load_le<Elf64_Verdef>(records, 0); (own.vd_flags & VER_FLG_BASE) == 0)
      linkage.version_names[own.vd_ndx] = linkage.versions_defined.back();
    records = part_of(records, load_le<uint32_t>(records, offsetof(Elf64_Verdef, vd_next)));
  }
}

void read_notes(Elf* elf, uint64_t offset, uint64_t size, uint64_t alignment, ElfHeaders& out) {
  Elf_Data* notes = elf_getdata_rawchunk(elf, static_cast<int64_t>(offset), size,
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
    if (owner == "GNU\0"sv && note.n_type == NT_GNU_BUILD_ID && usable)
      out.build_id = to_hex(value);
    if (owner == "FDO\0"sv && note.n_type == kDlopenNote) {
      read_dlopen_note(c_string(value), out.linkage.dlopen);
    }
  }
}

void read_dynamic(Elf* elf, uint64_t offset, uint64_t size, ElfHeaders& out) {
  Elf_Data* table = elf_getdata_rawchunk(elf, static_cast<int64_t>(offset), size, ELF_T_DYN);
  if (table == nullptr) return;
  out.has_dynamic = true;
  std::map<int64_t, uint64_t> values;
  std::vector<uint64_t> needed;
  GElf_Dyn item;
  for (int i = 0; gelf_getdyn(table, i, &item) != nullptr && item.d_tag != DT_NULL; ++i) {
    values[item.d_tag] = item.d_un.d_val;
    if (item.d_tag == DT_NEEDED) needed.push_back(item.d_un.d_val);
  }
  const std::string_view strings = out.at_address(values[DT_STRTAB]);
  const auto text = [&](int64_t tag) {
    return values.contains(tag) ? c_string(strings, values[tag]) : "";
  };
  for (const uint64_t name : needed) out.linkage.needed.push_back(c_string(strings, name));
  // glibc opens the unwinder for these at run time, and aborts without it.
  for (const std::string_view function :
       {"pthread_exit\0"sv, "pthread_cancel\0"sv, "\0backtrace\0"sv}) {
    if (has(out.linkage.needed, "libc.so.6") &&
        contains(strings.substr(0, values[DT_STRSZ]), function)) {
      out.linkage.dlopen.push_back({{"libgcc_s.so.1"}});
      break;
    }
  }
  out.linkage.soname = text(DT_SONAME);
  out.linkage.rpath = search_path(text(DT_RPATH));
  out.linkage.runpath = search_path(text(DT_RUNPATH));
  out.linkage.skips_default_dirs = (values[DT_FLAGS_1] & DF_1_NODEFLIB) != 0;
  out.linkage.is_pie = (values[DT_FLAGS_1] & DF_1_PIE) != 0;
  read_version_needs(out.at_address(values[DT_VERNEED]), values[DT_VERNEEDNUM], strings,
                     out.linkage);
  read_version_definitions(out.at_address(values[DT_VERDEF]), values[DT_VERDEFNUM], strings,
                           out.linkage);
  out.dynamic = std::move(values);
}

void read_sections(Elf* elf, ElfHeaders& out) {
  size_t names = 0;
  size_t count = 0;
  if (elf_getshdrstrndx(elf, &names) != 0 || elf_getshdrnum(elf, &count) != 0) return;
  out.sections.reserve(count);
  for (Elf_Scn* scn = elf_nextscn(elf, nullptr); scn != nullptr; scn = elf_nextscn(elf, scn)) {
    GElf_Shdr header;
    if (gelf_getshdr(scn, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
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
      section.data = part_of(out.data, header.sh_offset, header.sh_size);
      out.extent = std::max(out.extent, end_of(header.sh_offset, header.sh_size));
    }
    if (header.sh_type == SHT_NOTE) {
      read_notes(elf, header.sh_offset, header.sh_size, header.sh_addralign, out);
    }
    out.sections.push_back(std::move(section));
  }
}

void read_segments(Elf* elf, ElfHeaders& out) {
  // A debug file keeps the program headers of its program, but not what they point at.
  const auto text = std::ranges::find(out.sections, ".text", &ElfSection::name);
  size_t count = 0;
  if ((text != out.sections.end() && text->type == SHT_NOBITS) ||
      elf_getphdrnum(elf, &count) != 0) {
    return;
  }
  std::optional<GElf_Phdr> dynamic;
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr header;
    if (gelf_getphdr(elf, static_cast<int>(i), &header) == nullptr) return;
    if (header.p_type == PT_LOAD) {
      out.loads.push_back(
          {header.p_vaddr, header.p_offset, header.p_filesz, (header.p_flags & PF_X) != 0});
      if (header.p_filesz > 0) {
        out.extent = std::max(out.extent, end_of(header.p_offset, header.p_filesz));
      }
    }
    if (header.p_type == PT_INTERP) out.linkage.interpreter = c_string(out.data, header.p_offset);
    if (header.p_type == PT_DYNAMIC) dynamic = header;
    if (header.p_type == PT_GNU_EH_FRAME) out.has_eh_frame_header = header.p_filesz > 0;
    if (header.p_type == PT_NOTE && out.sections.empty()) {
      read_notes(elf, header.p_offset, header.p_filesz, header.p_align, out);
    }
  }
  if (dynamic) read_dynamic(elf, dynamic->p_offset, dynamic->p_filesz, out);
}

std::optional<ElfHeaders> read_headers(std::string_view data) {
  const std::shared_ptr<Elf> elf = open_in_libelf(data);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
  ElfHeaders out;
  out.data = data;
  out.type = header.e_type;
  out.machine = header.e_machine;
  out.is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
  out.entry = header.e_entry;
  out.headers_end = end_of(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize);
  out.extent = std::max(out.headers_end,
                        end_of(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize));
  read_sections(elf.get(), out);
  read_segments(elf.get(), out);
  return out;
}

}  // namespace

std::shared_ptr<Elf> open_in_libelf(std::string_view data) {
  static const bool ready = elf_version(EV_CURRENT) != EV_NONE;
  return {ready ? elf_memory(const_cast<char*>(data.data()), data.size()) : nullptr, elf_end};
}

std::shared_ptr<const ElfHeaders> ElfHeaders::of(const Bytes& data) {
  // A build asks about each file a dozen times.
  const auto headers =
      data.fact<std::optional<ElfHeaders>>([&] { return read_headers(data.view()); });
  return *headers ? std::shared_ptr<const ElfHeaders>(headers, &**headers) : nullptr;
}

std::string_view ElfHeaders::at_address(uint64_t address) const {
  for (const ElfSegment& load : loads) {
    if (address >= load.address && address - load.address < load.size) {
      return part_of(part_of(data, load.offset, load.size), address - load.address);
    }
  }
  return {};
}

}  // namespace pack::inline formats
