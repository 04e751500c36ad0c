#pragma once

#include <memory>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {

// What a file offers to the dynamic loader, and what it cannot do without. The names point into it.
struct DynamicSymbols {
  static std::shared_ptr<const DynamicSymbols> of(const ElfFile& file);

  // False if the file has lost its section table.
  bool is_known = false;
  std::unordered_set<std::string_view> defined;
  // Those that are not weak, and the variables that the loader copies into a program.
  std::vector<std::string_view> needed;
};

}  // namespace pack::inline formats
