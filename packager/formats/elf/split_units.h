#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/elf/dwarf.h"

// With -gsplit-dwarf a program keeps a skeleton of each unit. The rest is in a .dwo file for each,
// or in one .dwp package.

namespace pack::inline formats {

struct SplitUnit {
  // The .dwo file, which is relative to `comp_dir` unless it is absolute.
  std::string name;
  std::string comp_dir;
  uint64_t id = 0;
};

// The units of which `program` has only skeletons.
std::vector<SplitUnit> split_units(const ElfFile& program);

// The sections of each unit in a .dwo or .dwp file, by the unit's id. Fails if it is damaged.
std::map<uint64_t, DwarfSections> units_in(const ElfFile& dwo_or_dwp);

}  // namespace pack::inline formats
