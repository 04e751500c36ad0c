#pragma once

#include "assemble/manifest/manifest.h"

namespace pack::assemble {

// Checks keys and kinds of value without expanding anything, so that a slip in a feature shows
// even while the feature is off. Also puts values that have two forms into one, ready for `merge`.
// A feature is a manifest in which some keys are barred.
void validate_manifest(Node& document, const Strings& barred_keys = {});

// Fills in `manifest` from a merged document. `manifest.variables` must be set.
void decode_manifest(const Node& document, Manifest& manifest);

}  // namespace pack::assemble
