#pragma once

#include <optional>

#include "base/bytes.h"

namespace pack::inline base {

// Linux gives a process about 65,000 mappings, and small files that are read take memory. So once
// either runs short, files are copied into a few large mappings of a temporary file.
//
// Nothing if this open file of `size` bytes can be mapped or read as usual.
std::optional<Bytes> read_into_overflow(int fd, size_t size, bool would_be_mapped,
                                        const std::string& name);

// The same for what pack makes itself, such as thousands of programs joined with their debug files.
Bytes keep_or_overflow(std::string data);

}  // namespace pack::inline base
