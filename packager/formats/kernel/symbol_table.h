#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/elf/elf_file.h"
#include "formats/kernel/boot_files.h"

namespace pack::inline formats {

// One line of a System.map or of /proc/kallsyms.
struct KernelSymbol {
  uint64_t address = 0;
  char type = 't';
  std::string name;
  // Without its brackets; empty for the kernel proper.
  std::string module{};

  bool is_code() const { return type == 't' || type == 'T' || type == 'w' || type == 'W'; }
  // BPF programs and trampolines are listed like modules. They come and go, and a recording has
  // its own list of them.
  bool is_of_a_module() const {
    return !module.empty() && module != "bpf" && !module.starts_with("__builtin__");
  }
  // The assembler's own names, which stand for no function.
  bool is_label() const { return name.starts_with('$') || name.starts_with(".L"); }
};
// Skips the lines that are something else. But where a symbol's line is broken, as by a message on
// the console, a symbol of type `?` takes its place, so that the one before does not get its code.
std::vector<KernelSymbol> parse_kallsyms(std::string_view text);

// Whether the name marks where a section starts or ends. A function at that address goes first.
bool marks_section(std::string_view name);
// Whether it is one of the second names that every module gives to its own init and exit functions.
inline bool is_module_entry(std::string_view name) {
  return name == "init_module" || name == "cleanup_module";
}

// A kernel's names, sorted by address.
class KallsymsTable {
 public:
  KallsymsTable() = default;
  // Empty unless the list has a plausible start of text. Debian's one-line System.map and a
  // kallsyms that was read without privilege, which is all zeros, have none.
  explicit KallsymsTable(std::vector<KernelSymbol> symbols);
  // A System.map, or a copy of /proc/kallsyms.
  explicit KallsymsTable(const Bytes& text) : KallsymsTable(parse_kallsyms(text.view())) {}
  static KallsymsTable parse(std::string_view text) { return KallsymsTable(parse_kallsyms(text)); }
  static KallsymsTable from_elf(const ElfFile& vmlinux);

  bool empty() const { return symbols_.empty(); }
  // The address of _stext, which tells one boot's KASLR offset from another's.
  uint64_t text_start() const { return text_start_; }
  std::optional<uint64_t> address_of(std::string_view name) const;
  // Of its first function.
  std::optional<uint64_t> start_of_module(std::string_view name) const;
  // From the first function of each to the end of the page of its last.
  std::vector<ListedModule> modules() const;
  bool has_broken_lines() const;
  // With what `whole`, a list of the same kernel, has where this one has lost or garbled a line.
  KallsymsTable mended_by(const KallsymsTable& whole) const;
  // The function that holds `address`, or null. The list has no sizes, so a function ends where
  // the next symbol starts, and never past the end of the text that it is in.
  const KernelSymbol* find(uint64_t address) const;

  // The rest is about the kernel proper. It leaves out modules, which move at each boot, and
  // per-CPU and absolute symbols, whose names tools would give to user addresses.

  size_t size() const;
  // The same names, for a kernel whose _stext is there.
  KallsymsTable moved_to(uint64_t text_start) const;
  // In the format of /proc/kallsyms.
  std::string text() const;
  // All the names of the function that holds `address`.
  Strings names_at(uint64_t address) const;
  // A function that the two put in different places, allowing for KASLR; nothing if they agree.
  std::optional<std::string> disagreement(const KallsymsTable& other) const;
  // Whether `other` has nearly all of these functions, wherever KASLR put the two.
  bool is_same_kernel(const KallsymsTable& other) const;

 private:
  bool is_proper(const KernelSymbol& symbol) const;
  std::span<const KernelSymbol> symbols_at(uint64_t address) const;

  std::vector<KernelSymbol> symbols_;
  uint64_t lowest_ = UINT64_MAX;
  uint64_t text_start_ = 0;
  uint64_t text_end_ = 0;
  uint64_t init_start_ = 0;
  uint64_t init_end_ = 0;
};

}  // namespace pack::inline formats
