#pragma once

#include <string>

#include "base/json.h"

namespace pack::inline formats {

// Fails unless igvmfilegen can read the manifest: on a missing key, a wrong type, or a name that it
// does not know. Warns of each key that it would ignore. `file` is for those messages.
void check_manifest_shape(const Json& manifest, const std::string& file);

// A choice is written as a bare name, or as an object with that name as its one key.
std::string chosen_name(const Json& choice);
// What the choice holds if it is `name`; else null.
Json chosen(const Json& choice, const std::string& name);
// A Linux guest's command line is text, or a list of its bytes.
std::string c_text(const Json& value);

}  // namespace pack::inline formats
