#pragma once

#include <optional>
#include <string>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// This host's copy of something that a recording names, with its debug files, but only if it has
// that build id. `name` is a file's path, a module's name, or a kernel's release. It is sought at
// that path, in /usr/lib/debug, in the running kernel, in perf's cache and on the servers of
// $DEBUGINFOD_URLS, until a copy holds what is `wanted`.
std::optional<BundleItem> find_on_host(BundleItem::Kind kind, const std::string& name,
                                       const std::string& build_id, Holds wanted);

// The same for a file that has no build id: the one at `path`, if its code has that checksum.
std::optional<KeyedItem> find_on_host(const std::string& path, uint64_t checksum, Holds wanted);

// Where perf looks when it is not told: ~/.debug, or ./.debug with HOME unset.
fs::path perf_cache_directory();

}  // namespace pack::symbols
