#pragma once

#include "build/record.h"
#include "resolve/resolve.h"

namespace pack {

Json record_to_json(const BuildRecord& record, const Manifest& manifest, const Resolved& resolved,
                    const Inputs& inputs, const Strings& outputs);

// What the build that is in `directory` wrote there; nothing if there is none.
std::set<std::string> previous_outputs(const fs::path& directory);

std::string pack_version();

}  // namespace pack
