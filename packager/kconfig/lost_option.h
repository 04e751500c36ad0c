#pragma once

#include <string>

#include "kconfig/kconfig_files.h"

namespace pack::kconfig {

// Why `result`, which kconfig made, does not have `option` at `wanted`: a line for each cause.
Strings explain_lost_option(const KconfigFiles& files, const KernelConfig& result,
                            const std::string& option, const std::string& wanted);

}  // namespace pack::kconfig
