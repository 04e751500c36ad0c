#pragma once

#include <optional>
#include <vector>

#include "formats/igvm/guest.h"
#include "formats/igvm/platform.h"
#include "formats/kernel/image.h"

// An IGVM file only lists pages and registers. This finds the Linux guests among them.

namespace pack::inline formats {

// A guest, and where its parts lie in the memory of a platform.
struct LoadedGuest : IgvmGuest {
  const IgvmPlatform* platform = nullptr;
  GuestRange kernel;
  uint64_t kernel_entry = 0;
  GuestRange initrd;
  // These two are OpenHCL's.
  std::optional<uint32_t> initrd_crc32;
  bool has_static_command_line = false;

  // What --platform calls it: "snp", or "snp/inner".
  std::string label() const;
  KernelImage read_kernel(Arch arch) const;
  uint64_t entry_offset() const { return kernel_entry - kernel.address; }
};

// OpenHCL and then its inner guest, or a Linux-direct guest, or none.
std::vector<LoadedGuest> find_guests(const IgvmPlatform& platform, const std::string& isolation);

}  // namespace pack::inline formats
