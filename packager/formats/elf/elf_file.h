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
#include "formats/elf/headers.h"

namespace pack::inline formats {

inline bool has_elf_magic(const Bytes& data) {
  return data.view().starts_with("\177ELF");
}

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

// An ELF file, read through libelf and never run. Copies share one handle, which is for one thread
// at a time. Opening bytes that are open already gives another handle, and costs next to nothing.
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
  // It runs at the addresses that it was linked at.
  bool has_fixed_addresses() const;
  // A program, or a library that is made to be run too, as libc.so.6 and the loaders are.
  bool can_be_run() const {
    return is_program() || (is_loadable() && headers_->entry != 0 &&
                            (is_static() || !headers_->linkage.interpreter.empty()));
  }
  bool is_static() const {
    return headers_->linkage.interpreter.empty() && headers_->linkage.needed.empty();
  }
  // The headers name bytes past the end of the file.
  bool is_truncated() const { return headers_->extent > data_.size(); }
  // Bytes follow that no header names: a signature, or a payload that the program reads.
  bool has_trailer() const;

  const std::string& build_id() const { return headers_->build_id; }
  const Linkage& linkage() const { return headers_->linkage; }
  const std::vector<ElfSection>& sections() const { return headers_->sections; }
  const ElfSection* section(std::string_view name) const;
  // The name and CRC in .gnu_debuglink.
  std::optional<std::pair<std::string, uint32_t>> debuglink() const;
  // The path and build id in .gnu_debugaltlink: the file that dwz moved shared DWARF to.
  std::optional<std::pair<std::string, std::string>> debugaltlink() const;
  bool has_symbol_table() const;
  bool has_dwarf() const;
  bool has_eh_frame_header() const { return headers_->has_eh_frame_header; }
  // The executable segments, less the headers that stripping rewrites.
  std::vector<std::string_view> code() const { return loaded_bytes(true); }
  // The same for all segments.
  std::vector<std::string_view> loaded_bytes(bool only_code = false) const;
  // Whether the two have the same instructions at the same addresses. Unlike `code()`, this stays
  // true after patchelf or strip has rewritten the tables that share a segment with them.
  bool has_instructions_of(const ElfFile& other) const;
  // Whether all that is loaded is the same, but for the fields that place the section table.
  bool loads_like(const ElfFile& other) const;
  // Whether the two have the same `code()` in the same places of the file too.
  bool is_laid_out_like(const ElfFile& other) const;

  uint64_t entry() const { return headers_->entry; }
  // None for a debug file.
  const std::vector<ElfSegment>& segments() const { return headers_->loads; }
  // From `address` to the end of its segment.
  std::string_view at_address(uint64_t address) const { return headers_->at_address(address); }

  // The defined symbols of .symtab, or of .dynsym.
  void for_each_symbol(const std::function<void(const ElfSymbol&)>& visit,
                       bool dynamic = false) const;
  // Those of the section with this name, such as ".rela.plt".
  std::vector<ElfRelocation> relocations(std::string_view name) const;
  Elf* handle() const;

 private:
  struct Handle;

  ElfFile() = default;

  Bytes data_;
  std::shared_ptr<const ElfHeaders> headers_;
  std::shared_ptr<Handle> handle_;
};

}  // namespace pack::inline formats
