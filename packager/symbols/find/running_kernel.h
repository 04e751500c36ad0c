#pragma once

#include <string>

#include "base/bytes.h"
#include "formats/perfdata/recording.h"

namespace pack::symbols {

// What the kernel that pack runs on says of itself. A build id is empty if there is none.
std::string running_release();
std::string running_build_id();
Bytes running_vdso();
std::string running_vdso_id();

// Whether the recording has this host's name and its kernel's release.
bool is_of_this_host(const Recording& recording);
// Whether the recording was made on this host since it last started. False if that cannot be told.
bool is_of_this_boot(const Recording& recording);
// Whether this host still has, at that path, the very file that was mapped.
bool is_unchanged_on_this_host(const Recording& recording, const RecordedFile& file);

}  // namespace pack::symbols
