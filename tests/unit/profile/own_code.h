#pragma once

#include <cstdint>
#include <string>

// Code for the tests to sample. It alone is compiled with DWARF.

namespace pack::profile {

// What the kernel would take for a sample.
struct Snapshot {
  uint64_t frame_pointer = 0;
  uint64_t stack_pointer = 0;
  uint64_t address = 0;
  std::string stack;
  // Of the calls in own_code.cc that led here.
  unsigned outer_line = 0;
  unsigned inlined_line = 0;
};

// Calls `own_inlined`, which calls `own_leaf`: once for each snapshot, on two lines.
void own_outer(Snapshot& first, Snapshot& second);

}  // namespace pack::profile
