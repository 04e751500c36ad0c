#pragma once

#include "assemble/passes/resolve.h"
#include "verify/checks/checks.h"

// What a manifest asks of an image, in the terms of the checks.

namespace pack::assemble {

// Where the manifest is silent about init or perf, `subject` keeps what it knew.
void add_demands(verify::Subject& subject, const Manifest& manifest, const Resolved& resolved);

// The same for an image that exists, which must then also hold what the manifest resolves to.
// Returns the manifest's kernel.
std::optional<Kernel> demand_manifest(verify::Subject& subject, const std::string& file,
                                      const Strings& features, const Definitions& definitions);

// The image that a manifest resolves to, with its demands. It points into `resolved`.
verify::Subject subject_for(const Manifest& manifest, const Resolved& resolved, Codec codec);

// `kernel.require`, with its sets expanded.
Strings required_capabilities(const Manifest& manifest);
Strings allowed_failures(const Manifest& manifest);

}  // namespace pack::assemble
