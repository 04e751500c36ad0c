#pragma once

#include <string>

#include "base/arch.h"
#include "base/json.h"

namespace pack::inline formats {

// Fails on a manifest that igvmfilegen can read, but from which it will not make a file. What
// depends on the sizes of the resources is in memory.h.
void check_manifest_rules(const Json& manifest, Arch arch, const std::string& file);

}  // namespace pack::inline formats
