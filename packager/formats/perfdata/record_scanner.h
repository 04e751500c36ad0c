#pragma once

#include "formats/perfdata/recording.h"

namespace pack::inline formats {

// The first pass over `recording.container`. It fills in all that a sample's meaning depends on:
// the events, the files and when they were mapped, the threads and the kernel.
void scan_records(Recording& recording);

}  // namespace pack::inline formats
