#include "support/elf_builder.h"

#include <algorithm>
#include <map>

namespace pack::test {
namespace {

constexpr uint64_t kElfPage = 0x1000;

std::string padded_to(std::string data, size_t multiple) {
  data.resize(align_up(data.size(), multiple));
  return data;
}

// Gives the offset of `text` in a string table.
uint32_t add_elf_string(std::string& table, const std::string& text) {
  const auto offset = static_cast<uint32_t>(table.size());
  table.append(text).push_back('\0');
  return offset;
}

std::string bytes_of_hex_id(std::string_view hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(parse_number(hex.substr(i, 2), 16).value());
  }
  return bytes;
}

// The file has a page of headers, the pages of .text, all else that is loaded, and then the rest.
class ElfWriter {
 public:
  explicit ElfWriter(const ElfSpec& spec) : spec_(spec) {}

  Bytes write() && {
    add_code();
    const uint64_t data_start = file_.size();
    if (!spec_.interpreter.empty()) {
      cover(PT_INTERP, add({".interp", spec_.interpreter + '\0', SHT_PROGBITS, SHF_ALLOC}));
    }
    if (!spec_.build_id.empty()) {
      add(elf_note(".note.gnu.build-id", "GNU", NT_GNU_BUILD_ID, bytes_of_hex_id(spec_.build_id)));
    }
    if (is_linked()) add_dynamic();
    if (is_linked() && spec_.unwind != ElfSpec::Unwind::none) add_unwind_tables();
    add_extra_sections(SHF_ALLOC);
    if (file_.size() > data_start) load(data_start, file_.size() - data_start, PF_R | PF_W);
    add_extra_sections(0);
    if (!spec_.stripped) {
      std::string names(1, '\0');
      add_symbols(false, names);
    }
    return finish();
  }

 private:
  bool is_linked() const { return spec_.type != ET_REL; }
  uint64_t address_at(uint64_t offset) const {
    return is_linked() ? offset + (spec_.type == ET_EXEC ? kElfExecBase : 0) : 0;
  }
  uint64_t next_address() const { return address_at(align_up(file_.size(), 8)); }

  // The result is valid until the next call.
  Elf64_Shdr& add(const ElfSpec::Section& section) {
    file_.resize(align_up(file_.size(), 8));
    const bool is_loaded = (section.flags & SHF_ALLOC) != 0;
    const bool is_dropped = spec_.debug_only && is_loaded && section.type != SHT_NOTE;
    Elf64_Shdr& header = sections_.emplace_back();
    header.sh_name = add_elf_string(section_names_, section.name);
    header.sh_type = is_dropped ? SHT_NOBITS : section.type;
    header.sh_flags = section.flags;
    header.sh_addr = is_loaded ? address_at(file_.size()) : 0;
    header.sh_offset = file_.size();
    header.sh_size = section.data.size();
    header.sh_addralign = section.type == SHT_NOTE ? 4 : 8;
    file_ += is_dropped ? std::string(section.data.size(), '\0') : section.data;
    if (is_loaded && section.type == SHT_NOTE) cover(PT_NOTE, header);
    return header;
  }

  void load(uint64_t offset, uint64_t size, uint32_t flags) {
    const uint64_t address = address_at(offset);
    loads_.push_back({PT_LOAD, flags, offset, address, address, size, size, kElfPage});
  }

  void cover(uint32_t type, const Elf64_Shdr& section) {
    segments_.push_back({type, PF_R, section.sh_offset, section.sh_addr, section.sh_addr,
                         section.sh_size, section.sh_size, section.sh_addralign});
  }

  void add_code() {
    std::string code;
    for (const ElfSpec::Function& function : spec_.functions) code += function.code;
    load(0, kElfTextOffset, PF_R);
    load(kElfTextOffset, code.size(), PF_R | PF_X);
    add({".text", code, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR});
    file_.resize(align_up(file_.size(), kElfPage));
  }

  void add_extra_sections(uint64_t allocated) {
    for (const ElfSpec::Section& section : spec_.sections) {
      if ((section.flags & SHF_ALLOC) == allocated) add(section);
    }
  }

  // Adds a table of symbols, and after it the table of `names`.
  void add_symbols(bool dynamic, std::string& names) {
    std::string table(sizeof(Elf64_Sym), '\0');
    uint64_t address = address_at(kElfTextOffset);
    for (const ElfSpec::Function& function : spec_.functions) {
      if (!function.name.empty() && (!dynamic || function.is_exported)) {
        append_le(table, Elf64_Sym{add_elf_string(names, function.name),
                                   ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, 1, address,
                                   function.has_size ? function.code.size() : 0});
      }
      address += function.code.size();
    }
    Elf64_Shdr& header = dynamic ? add({".dynsym", table, SHT_DYNSYM, SHF_ALLOC})
                                 : add({".symtab", table, SHT_SYMTAB});
    header.sh_link = static_cast<uint32_t>(sections_.size());
    header.sh_info = 1;
    header.sh_entsize = sizeof(Elf64_Sym);
    add({dynamic ? ".dynstr" : ".strtab", names, SHT_STRTAB, header.sh_flags});
  }

  // Gives the records, and how many libraries they name.
  std::pair<std::string, size_t> version_needs(std::string& names) const {
    std::map<std::string, std::vector<ElfSpec::VersionNeed>> libraries;
    for (const auto& need : spec_.versions_needed) libraries[need.library].push_back(need);
    std::string records;
    auto index = static_cast<uint16_t>(spec_.versions_defined.size() + 1);
    for (const auto& [library, needs] : libraries) {
      const auto size = static_cast<uint32_t>(16 + 16 * needs.size());
      append_le(records, Elf64_Verneed{1, static_cast<uint16_t>(needs.size()),
                                       add_elf_string(names, library), 16,
                                       library == libraries.rbegin()->first ? 0 : size});
      for (const ElfSpec::VersionNeed& need : needs) {
        append_le(records, Elf64_Vernaux{0, static_cast<uint16_t>(need.is_weak ? VER_FLG_WEAK : 0),
                                         ++index, add_elf_string(names, need.version),
                                         &need == &needs.back() ? 0U : 16U});
      }
    }
    return {records, libraries.size()};
  }

  // The first definition stands for the file itself.
  std::pair<std::string, size_t> version_definitions(std::string& names) const {
    Strings versions = spec_.versions_defined;
    if (!versions.empty()) versions.insert(versions.begin(), spec_.soname);
    std::string records;
    for (size_t i = 0; i < versions.size(); ++i) {
      append_le(records, Elf64_Verdef{1, static_cast<uint16_t>(i == 0 ? VER_FLG_BASE : 0),
                                      static_cast<uint16_t>(i + 1), 1, 0, 20,
                                      i + 1 == versions.size() ? 0U : 28U});
      append_le(records, Elf64_Verdaux{add_elf_string(names, versions[i]), 0});
    }
    return {records, versions.size()};
  }

  void add_dynamic() {
    std::string names(1, '\0');
    std::string table;
    const auto tag = [&](int64_t type, uint64_t value) {
      append_le(table, Elf64_Dyn{type, {value}});
    };
    for (const std::string& library : spec_.needed) tag(DT_NEEDED, add_elf_string(names, library));
    if (!spec_.soname.empty()) tag(DT_SONAME, add_elf_string(names, spec_.soname));
    if (!spec_.rpath.empty()) tag(DT_RPATH, add_elf_string(names, spec_.rpath));
    if (!spec_.runpath.empty()) tag(DT_RUNPATH, add_elf_string(names, spec_.runpath));
    if (spec_.flags_1 != 0) tag(DT_FLAGS_1, spec_.flags_1);
    const auto [needs, need_count] = version_needs(names);
    const auto [definitions, definition_count] = version_definitions(names);
    if (table.empty() && spec_.interpreter.empty() &&
        std::ranges::none_of(spec_.functions, &ElfSpec::Function::is_exported)) {
      return;
    }

    tag(DT_SYMTAB, next_address());
    tag(DT_SYMENT, sizeof(Elf64_Sym));
    add_symbols(true, names);
    tag(DT_STRTAB, sections_.back().sh_addr);
    tag(DT_STRSZ, names.size());
    const auto names_section = static_cast<uint32_t>(sections_.size() - 1);
    const auto add_linked = [&](const char* name, const std::string& data, uint32_t type,
                                size_t count) {
      Elf64_Shdr& header = add({name, data, type, SHF_ALLOC});
      header.sh_link = names_section;
      header.sh_info = static_cast<uint32_t>(count);
      return header.sh_addr;
    };
    if (need_count > 0) {
      tag(DT_VERNEED, add_linked(".gnu.version_r", needs, SHT_GNU_verneed, need_count));
      tag(DT_VERNEEDNUM, need_count);
    }
    if (definition_count > 0) {
      tag(DT_VERDEF, add_linked(".gnu.version_d", definitions, SHT_GNU_verdef, definition_count));
      tag(DT_VERDEFNUM, definition_count);
    }
    tag(DT_NULL, 0);
    add_linked(".dynamic", table, SHT_DYNAMIC, 0);
    sections_.back().sh_entsize = sizeof(Elf64_Dyn);
    cover(PT_DYNAMIC, sections_.back());
  }

  // Addresses are 4 bytes, and relative to where they lie. The frame address is the stack pointer
  // as it was before the call.
  std::string common_frame_information() const {
    const std::string start("\0\0\0\0\1zR\0\1\x78", 10);
    if (spec_.machine == EM_AARCH64) return start + std::string("\x1e\1\x1b\x0c\x1f\0", 6);
    if (spec_.machine == EM_RISCV) return start + std::string("\x01\1\x1b\x0c\x02\0", 6);
    return start + "\x10\1\x1b\x0c\x07\x08\x90\x01";
  }

  void add_unwind_tables() {
    const uint64_t start = next_address();
    std::string frames;
    const auto add_record = [&](const std::string& record) {
      append_le(frames, static_cast<uint32_t>(align_up(record.size(), 4)));
      frames += padded_to(record, 4);
    };
    add_record(common_frame_information());
    std::map<uint64_t, uint64_t> entries;
    uint64_t address = address_at(kElfTextOffset);
    for (const ElfSpec::Function& function : spec_.functions) {
      if (function.has_unwind_entry) {
        const uint64_t entry = entries[address] = start + frames.size();
        std::string record;
        append_le(record, static_cast<uint32_t>(frames.size() + 4));
        append_le(record, static_cast<uint32_t>(address - (entry + 8)));
        append_le(record, static_cast<uint32_t>(function.code.size()));
        add_record(record + '\0' + function.cfi);
      }
      address += function.code.size();
    }
    add_record("");
    add({".eh_frame", frames, SHT_PROGBITS, SHF_ALLOC});
    if (spec_.unwind != ElfSpec::Unwind::eh_frame_and_header) return;

    const uint64_t here = next_address();
    std::string index = "\1\x1b\x03\x3b";
    append_le(index, static_cast<uint32_t>(start - (here + 4)));
    append_le(index, static_cast<uint32_t>(entries.size()));
    for (const auto& [function, entry] : entries) {
      append_le(index, static_cast<uint32_t>(function - here));
      append_le(index, static_cast<uint32_t>(entry - here));
    }
    cover(PT_GNU_EH_FRAME, add({".eh_frame_hdr", index, SHT_PROGBITS, SHF_ALLOC}));
  }

  Bytes finish() {
    add({".shstrtab", section_names_ + ".shstrtab" + '\0', SHT_STRTAB});
    file_.resize(align_up(file_.size(), 8));
    // The interpreter must be named before anything is loaded.
    segments_.insert(segments_.begin() + (spec_.interpreter.empty() ? 0 : 1), loads_.begin(),
                     loads_.end());
    if (!is_linked()) segments_.clear();

    Elf64_Ehdr header{};
    std::ranges::copy(std::string_view("\177ELF\2\1\1"), header.e_ident);
    header.e_type = spec_.type;
    header.e_machine = spec_.machine;
    header.e_version = EV_CURRENT;
    if (spec_.soname.empty() || !spec_.interpreter.empty()) {
      header.e_entry = address_at(kElfTextOffset);
    }
    header.e_phoff = is_linked() ? sizeof header : 0;
    header.e_shoff = file_.size();
    header.e_ehsize = sizeof header;
    header.e_phentsize = is_linked() ? sizeof(Elf64_Phdr) : 0;
    header.e_phnum = static_cast<uint16_t>(segments_.size());
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = static_cast<uint16_t>(sections_.size());
    header.e_shstrndx = static_cast<uint16_t>(sections_.size() - 1);

    std::string headers;
    append_le(headers, header);
    for (const Elf64_Phdr& segment : segments_) append_le(headers, segment);
    file_.replace(0, headers.size(), headers);
    for (const Elf64_Shdr& section : sections_) append_le(file_, section);
    return Bytes(std::move(file_));
  }

  const ElfSpec& spec_;
  std::string file_ = std::string(kElfTextOffset, '\0');
  std::string section_names_ = std::string(1, '\0');
  std::vector<Elf64_Shdr> sections_ = std::vector<Elf64_Shdr>(1);
  std::vector<Elf64_Phdr> loads_;
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace

Bytes build_elf(const ElfSpec& spec) {
  return ElfWriter(spec).write();
}

ElfSpec::Section elf_note(const std::string& section, const std::string& owner, uint32_t type,
                          const std::string& value) {
  std::string note;
  append_le(note, Elf64_Nhdr{static_cast<uint32_t>(owner.size() + 1),
                             static_cast<uint32_t>(value.size()), type});
  return {section, note + padded_to(owner + '\0', 4) + padded_to(value, 4), SHT_NOTE, SHF_ALLOC};
}

ElfSpec::Section elf_debuglink(const std::string& name, uint32_t crc) {
  std::string link = padded_to(name + '\0', 4);
  append_le(link, crc);
  return {".gnu_debuglink", link};
}

}  // namespace pack::test
