#pragma once

#include "fetch/inputs.h"

namespace pack::fetch {

// The branch and revision of a checkout, as the JSON that OpenHCL's build puts into its image.
Bytes git_info(const fs::path& checkout, Inputs& inputs);

}  // namespace pack::fetch
