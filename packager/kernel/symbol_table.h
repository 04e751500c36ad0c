#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "elf/elf_file.h"

namespace pack {

struct KernelSymbol {
  uint64_t address = 0;
  char type = 't';
  std::string name;
};

// One line of a System.map or of /proc/kallsyms.
struct KallsymsLine {
  uint64_t address = 0;
  char type = 't';
  std::string_view name;
  // Without its brackets; empty for the kernel proper.
  std::string_view module;
};
// Skips the lines that are something else.
void for_each_kallsyms_line(std::string_view text,
                            const std::function<void(const KallsymsLine&)>& visit);

// Whether the name marks where a section starts or ends. A function at that address goes first.
bool marks_section(std::string_view name);

// The names of the kernel proper, sorted by address. Per-CPU and absolute symbols are left out,
// since tools would give their names to user addresses; so are modules, which move at each boot.
class KernelSymbols {
 public:
  KernelSymbols() = default;
  // Empty unless the list has a plausible start of text. Debian's one-line System.map and a
  // kallsyms that was read without privilege, which is all zeros, have none.
  explicit KernelSymbols(std::vector<KernelSymbol> symbols);
  // A System.map, or a copy of /proc/kallsyms.
  static KernelSymbols parse(std::string_view text);
  static KernelSymbols from_elf(const ElfFile& vmlinux);

  bool empty() const { return symbols_.empty(); }
  size_t size() const { return symbols_.size(); }
  // The address of _stext, which tells one boot's KASLR offset from another's.
  uint64_t text_start() const { return text_start_; }
  // The same names, for a kernel whose _stext is there.
  KernelSymbols moved_to(uint64_t text_start) const;
  // In the format of /proc/kallsyms.
  std::string text() const;
  // All the names of the function that holds `address`.
  Strings names_at(uint64_t address) const;
  // A function that the two put in different places, allowing for KASLR; nothing if they agree.
  std::optional<std::string> disagreement(const KernelSymbols& other) const;

 private:
  std::vector<KernelSymbol> symbols_;
  uint64_t text_start_ = 0;
};

}  // namespace pack
