#pragma once

#include "base/cache.h"
#include "symbols/bundle/bundle.h"

// The symbols that builds have replaced stay in the cache, so that earlier recordings keep their
// names.

namespace pack::symbols {

// Keeps what the bundle in `folder` has and `successor` lacks. `its_list` is the successor's
// bundle.json. What cannot be kept gives a warning.
void keep_replaced(const fs::path& folder, const Bundle& successor, const Bytes& its_list,
                   const Cache& cache);

// How a file with no build id is asked for.
std::string checksum_key(uint64_t code_checksum);

// With `former_home`, only what that bundle or build directory once had.
std::optional<BundleItem> find_replaced(const std::string& key, const fs::path& former_home = {});

}  // namespace pack::symbols
