#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {

struct GoFunction {
  uint64_t start = 0;
  uint64_t end = 0;
  // It points into the file.
  std::string_view name;
  // Nothing calls it.
  bool is_outermost = false;
  // It moves the stack pointer to another stack, so its frame's size does not lead to its caller.
  bool switches_stack = false;
  std::string_view frame_sizes;
};

// The .gopclntab of a 64-bit Go program, of Go 1.16 or later. The runtime needs it for its own
// tracebacks, so stripping leaves it. src/runtime/symtab.go in Go's source has the layout.
class GoTable {
 public:
  // Empty if the file has none.
  explicit GoTable(const ElfFile& file);

  // In the order of their addresses.
  const std::vector<GoFunction>& functions() const { return functions_; }
  const GoFunction* find(uint64_t address) const;
  // How far the function has lowered the stack pointer when it gets to `address`.
  std::optional<uint64_t> frame_size(const GoFunction& function, uint64_t address) const;

 private:
  std::vector<GoFunction> functions_;
  uint64_t instruction_unit_ = 1;
};

}  // namespace pack::inline formats
