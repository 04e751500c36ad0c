#pragma once

#include <optional>

#include "formats/kernel/image.h"

namespace pack::vm {

// A kernel on its way to QEMU, whose -kernel takes only a bzImage or a flat Image.
struct BootKernel {
  Arch arch = Arch::x86_64;
  // One of those two; or with `entry_offset`, an x86_64 kernel as it lies in memory.
  Bytes bytes;
  std::optional<uint64_t> entry_offset;

  // `entry_offset` is for a kernel that a loader has laid out already, as in an IGVM file.
  static BootKernel of(const KernelImage& image, uint64_t entry_offset = 0);

  // Fails if it does not fit into the guest's memory beside the initrd.
  Bytes for_qemu(uint64_t memory, uint64_t initrd_size) const;
};

// One of the programs that are built from packager/vm/guest.
Bytes shipped_program(Arch arch, const std::string& name);

}  // namespace pack::vm
