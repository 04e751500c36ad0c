#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

// Ask the servers of $DEBUGINFOD_URLS, through libdebuginfod and its cache. They give nothing if
// that is not set, or no server has the file. One that cannot be reached gets a warning.

namespace pack::symbols {

std::optional<Bytes> download_debug_file(const std::string& build_id);
std::optional<Bytes> download_executable(const std::string& build_id);

}  // namespace pack::symbols
