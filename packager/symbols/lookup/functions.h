#pragma once

#include <string_view>
#include <vector>

#include "formats/elf/go_table.h"
#include "symbols/lookup/range_map.h"

namespace pack::symbols {

struct FunctionName {
  // As the linker spells it. It points into the file that it came from.
  std::string_view symbol;
  // An entry of the procedure linkage table, which jumps to the function of that name.
  bool is_stub = false;
};
using Functions = RangeMap<FunctionName>;
using Function = Functions::Range;

// The functions that any of `files` names, all of which are parts of one build. `code` is the one
// with the instructions, if there is one, and `go` is its table. Code that no symbol covers gets no
// name.
Functions functions_of(const std::vector<ElfFile>& files, const ElfFile* code, const GoTable* go);

}  // namespace pack::symbols
