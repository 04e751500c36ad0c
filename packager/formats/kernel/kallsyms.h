#pragma once

#include <string_view>

#include "formats/kernel/symbol_table.h"

namespace pack::inline formats {

// Decodes the tables that CONFIG_KALLSYMS builds into a decompressed kernel, so that a stock kernel
// needs no debug package. Empty if they are not there, or not in a layout that checks out.
KallsymsTable decode_kallsyms(std::string_view kernel);

}  // namespace pack::inline formats
