#pragma once

#include "assemble/passes/resolve.h"
#include "verify/record.h"

namespace pack::assemble {

constexpr const char* kSbomName = "sbom.spdx.json";

Bytes record_text(const verify::BuildRecord& record, const Manifest& manifest,
                  const Resolved& resolved, const fetch::Inputs& inputs, const Strings& outputs);

// What the build that is in `directory` wrote there; nothing if there is none.
std::set<std::string> previous_outputs(const fs::path& directory);
// A build was there, and a power cut took the list of its outputs.
bool has_lost_its_record(const fs::path& directory);

std::string pack_version();

}  // namespace pack::assemble
