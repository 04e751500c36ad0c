#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {

// What a file offers to the dynamic loader, and what it cannot do without. The names point into it.
struct DynamicSymbols {
  static std::shared_ptr<const DynamicSymbols> of(const ElfFile& file);

  // A symbol with no version, on either side, goes with any.
  bool defines(std::string_view name, std::string_view version) const;

  // The versions point into these, which borrowed bytes do not keep.
  std::shared_ptr<const ElfHeaders> headers;
  bool is_known = false;
  // The version of each name.
  std::unordered_multimap<std::string_view, std::string_view> defined;
  // Those that are not weak, and the variables that the loader copies into a program.
  std::vector<std::pair<std::string_view, std::string_view>> needed;
};

}  // namespace pack::inline formats
