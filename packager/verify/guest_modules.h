#pragma once

#include "formats/kernel/kernel.h"
#include "vm/guest_run.h"

namespace pack::verify {

// Chooses the bus for the run's devices, and the modules that they and its root filesystem need.
// Those may be in the image or among the `spare` ones. Fails with `missing-driver` if the kernel is
// known to lack one. It also adds the modules that the image's manifest asked for.
void choose_modules(const Tree& tree, const Tree& spare, const Kernel& kernel, vm::GuestRun& run);

}  // namespace pack::verify
