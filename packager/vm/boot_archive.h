#pragma once

#include "vm/guest_run.h"

namespace pack::vm {

// The initrd of a boot: pack's init with its orders and modules, and then the image's own, if any.
void write_boot_archive(const GuestRun& run, const std::string& key, const Sink& sink);

}  // namespace pack::vm
