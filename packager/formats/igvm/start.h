#pragma once

#include <string>
#include <vector>

#include "formats/igvm/guest.h"
#include "formats/image/tree.h"
#include "formats/kernel/kernel.h"

namespace pack::inline formats {

// Why a guest that igvmfilegen accepts would not start on its platform.
struct StartObstacle {
  std::string cause;
  std::string cure;
  // False if the kernel does not tell whether it has what the guest needs.
  bool is_certain = true;
};

// `tree` is what its initrd unpacks to. `kernel` is null if it is not known.
std::vector<StartObstacle> start_obstacles(const IgvmGuest& guest, const Tree& tree,
                                           const Kernel* kernel);

}  // namespace pack::inline formats
