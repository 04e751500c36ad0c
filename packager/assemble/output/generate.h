#pragma once

#include "formats/igvm/plan.h"

namespace pack::assemble {

// Fails with the cure if there is none. `program` is a name or a path; empty is the usual name.
fs::path find_igvmfilegen(const std::string& program);

// Runs igvmfilegen, and fails unless the file that it wrote can start, and holds exactly `image`
// with the planned memory, command lines and policies. Returns the number of its platforms.
size_t generate_igvm_file(const fs::path& igvmfilegen, const IgvmPlan& plan,
                          const IgvmResources& resources, const Bytes& image,
                          const fs::path& output);

}  // namespace pack::assemble
