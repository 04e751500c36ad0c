#pragma once

#include <optional>
#include <string>

#include "igvm/guest.h"
#include "kernel/kernel.h"

namespace pack {

// Why a guest that igvmfilegen accepts would not start on its platform.
struct StartObstacle {
  std::string cause;
  std::string cure;
  // False if the kernel does not tell whether it has what the guest needs.
  bool is_certain = true;
};

// `kernel` is null if it is not known.
std::optional<StartObstacle> start_obstacle(const IgvmGuest& guest, const Kernel* kernel);

}  // namespace pack
