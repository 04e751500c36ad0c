#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace pack::inline formats {

// Where a loader puts a kernel or a boot shim in physical memory.
struct Placement {
  struct Part {
    uint64_t address = 0;
    // With its bss, so it may be more than `data` holds.
    uint64_t size = 0;
    Bytes data;
  };
  std::vector<Part> parts;
  uint64_t entry = 0;

  // An ELF file's segments say where they go, and a bzImage's header where it unpacks itself.
  // Anything else is one part at address 0.
  static Placement of(const Bytes& file);

  uint64_t start() const;
  uint64_t end() const;
  uint64_t span() const { return end() - start(); }
  // The span without the gaps between the parts, in whole pages.
  uint64_t loaded_size() const;
  // The memory from start() to end().
  Bytes flatten() const;
};

}  // namespace pack::inline formats
