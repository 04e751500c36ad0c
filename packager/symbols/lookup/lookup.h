#pragma once

#include "symbols/lookup/binary.h"

namespace pack::symbols {

// The one item that `typed` stands for: a build id or its start, a path, a file's name, or
// "kernel".
const BundleItem& item_called(const Bundle& bundle, const std::string& typed);

// Addresses are the file's own. A module's count from the start of its code.
std::vector<Places> look_up(const BundleItem& item, std::span<const uint64_t> addresses);

}  // namespace pack::symbols
