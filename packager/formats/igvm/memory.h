#pragma once

#include <cstdint>
#include <string>

#include "base/arch.h"
#include "formats/igvm/guest.h"
#include "formats/igvm/platform.h"
#include "formats/image/tree.h"
#include "formats/kernel/placement.h"

namespace pack::inline formats {

// What the files take in the guest, in whole pages.
uint64_t resident_size(const Tree& tree);
// What a kernel needs in order to unpack an image, besides its own memory.
uint64_t ram_to_unpack(uint64_t image_size, uint64_t resident, uint64_t entries);

// With less memory than this, the guest cannot get as far as its init.
uint64_t least_memory(const IgvmGuest& guest, Arch arch, uint64_t to_unpack);

// What goes into a guest. Sizes are in bytes.
struct GuestLoad {
  Arch arch = Arch::x86_64;
  Placement kernel;
  // These two as they lie in memory, with their bss.
  uint64_t sidecar = 0;
  uint64_t boot_shim = 0;
  uint64_t image = 0;
  uint64_t resident = 0;
  uint64_t entries = 0;
  bool with_perf_tools = false;
  // Of the guest that OpenHCL starts.
  GuestRange inner_kernel;
  uint64_t inner_initrd = 0;
};

struct MemoryBudget {
  // The least `memory_page_count` that igvmfilegen accepts.
  uint64_t loader_pages = 0;
  // The least in which the guest also unpacks the image and, with perf, records.
  uint64_t pages = 0;
  // The parts of that, in words.
  std::string reasons;
};

// Fails if no amount of memory will do.
MemoryBudget memory_budget(const GuestLoad& load, const IgvmGuest& guest);

}  // namespace pack::inline formats
