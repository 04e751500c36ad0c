#pragma once

#include <vector>

#include "formats/igvm/guest.h"
#include "vm/guest_run.h"

// No QEMU in Debian reads IGVM, so a test boot starts the kernel and the initrd of such a file by
// themselves.

namespace pack::vm {

// Gives the boot the guest's command line, processors and memory.
void boot_like(const IgvmGuest& guest, GuestRun& run);

// How this boot differs from the real one, each way on a new line that is indented for a
// diagnostic. `guests` are those that the image is for; there may be none.
std::string what_was_not_run(const std::vector<IgvmGuest>& guests, const GuestRun& run);

}  // namespace pack::vm
