#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.h"
#include "base/bytes.h"
#include "base/text.h"

struct Elf;

namespace pack {

inline bool has_elf_magic(const Bytes& data) {
  return data.view().starts_with("\177ELF");
}

struct ElfSection {
  std::string name;
  uint32_t type = 0;
  bool allocated = false;
  uint64_t address = 0;
  uint64_t size = 0;
  // Empty where the section takes no room in the file.
  std::string_view data;
  bool executable = false;
  bool compressed = false;
  uint64_t alignment = 1;
};

// A loaded segment, as far as the file holds it.
struct ElfSegment {
  uint64_t address = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool executable = false;
};

struct ElfSymbol {
  std::string_view name;
  uint64_t address = 0;
  uint64_t size = 0;
  bool is_function = false;
  bool is_global = false;
  bool is_weak = false;
  bool in_code = false;
  bool is_object = false;
  // Among the file's `sections()`.
  size_t section = 0;
};

struct ElfRelocation {
  uint64_t offset = 0;
  uint32_t type = 0;
  int64_t addend = 0;
  // It has no name if there is none, and no section if it is not defined here.
  std::string_view symbol;
  uint64_t symbol_value = 0;
  std::optional<size_t> symbol_section;
};

// A library that is opened at run time, as a .note.dlopen section declares it.
struct DlopenNeed {
  // Any one of these will do.
  Strings sonames;
  // "required", "recommended" or "suggested".
  std::string priority;
};

// What the dynamic loader reads. It comes from segments, so it needs no section headers.
struct Linkage {
  std::string interpreter;
  std::string soname;
  Strings needed;
  Strings rpath;
  Strings runpath;
  bool skips_default_dirs = false;
  bool is_pie = false;
  struct VersionNeed {
    std::string library;
    std::string version;
  };
  std::vector<VersionNeed> versions_needed;
  Strings versions_defined;
  std::vector<DlopenNeed> dlopen;
};

// An ELF file, read through libelf and never run. Copies share one handle.
class ElfFile {
 public:
  // Nothing if `data` has no readable ELF header.
  static std::optional<ElfFile> open(Bytes data);

  const Bytes& data() const { return data_; }
  // Nothing for a 32-bit file, or for a machine that pack does not build for.
  std::optional<Arch> arch() const;
  // "aarch64", "32-bit x86".
  std::string machine_name() const;
  bool same_machine(const ElfFile& other) const;
  bool is_relocatable() const;
  // Has code for the kernel or the loader to map: a program or a shared library.
  bool is_loadable() const;
  bool is_program() const;
  // A program, or a library that is made to be run too, as libc.so.6 and the loaders are.
  bool can_be_run() const {
    return is_program() ||
           (is_loadable() && entry_ != 0 && (is_static() || !linkage_.interpreter.empty()));
  }
  bool is_static() const { return linkage_.interpreter.empty() && linkage_.needed.empty(); }
  // The headers name bytes past the end of the file.
  bool is_truncated() const { return extent_ > data_.size(); }
  // Bytes follow that no header names: a signature, or a payload that the program reads.
  bool has_trailer() const;

  const std::string& build_id() const { return build_id_; }
  const Linkage& linkage() const { return linkage_; }
  const std::vector<ElfSection>& sections() const { return sections_; }
  const ElfSection* section(std::string_view name) const;
  // The name and CRC in .gnu_debuglink.
  std::optional<std::pair<std::string, uint32_t>> debuglink() const;
  // The path and build id in .gnu_debugaltlink: the file that dwz moved shared DWARF to.
  std::optional<std::pair<std::string, std::string>> debugaltlink() const;
  bool has_symbol_table() const;
  bool has_dwarf() const;
  bool has_eh_frame_header() const { return has_eh_frame_header_; }
  // From the lowest physical address of its segments to the highest, with bss.
  uint64_t memory_span() const { return highest_ > lowest_ ? highest_ - lowest_ : 0; }
  // The executable segments, less the headers that stripping rewrites.
  std::vector<std::string_view> code() const;

  uint64_t entry() const { return entry_; }
  // None for a debug file.
  const std::vector<ElfSegment>& segments() const { return loads_; }
  // From `address` to the end of its segment.
  std::string_view at_address(uint64_t address) const;

  // The defined symbols of .symtab, or of .dynsym.
  void for_each_symbol(const std::function<void(const ElfSymbol&)>& visit,
                       bool dynamic = false) const;
  // Those of the section with this name, such as ".rela.plt".
  std::vector<ElfRelocation> relocations(std::string_view name) const;
  Elf* handle() const { return elf_.get(); }

 private:
  ElfFile() = default;
  void read_sections();
  void read_segments();
  void read_notes(uint64_t offset, uint64_t size, uint64_t alignment);
  void read_dynamic(uint64_t offset, uint64_t size);

  Bytes data_;
  std::shared_ptr<Elf> elf_;
  unsigned type_ = 0;
  unsigned machine_ = 0;
  bool is_64_bit_ = false;
  uint64_t entry_ = 0;
  uint64_t headers_end_ = 0;
  uint64_t extent_ = 0;
  uint64_t lowest_ = UINT64_MAX;
  uint64_t highest_ = 0;
  bool has_dynamic_ = false;
  bool has_eh_frame_header_ = false;
  std::string build_id_;
  Linkage linkage_;
  std::vector<ElfSection> sections_;
  std::vector<ElfSegment> loads_;
};

}  // namespace pack
