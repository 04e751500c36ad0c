#pragma once

#include <cstdint>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// Gives one .tar.zst, whose bytes depend only on the bundle and on `time`. It has no entries for
// directories, so unpacking it into ~/.debug changes none that is there.
void export_bundle(const Bundle& bundle, int64_t time, const Sink& sink);
// Writes it to a file, which may be an earlier export but none of the `inputs`. Returns its size.
uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time,
                       const std::vector<fs::path>& inputs);

// Whether pack exported it. Any other tarball may hold more than a bundle.
bool is_exported_bundle(const Bytes& file);

}  // namespace pack::symbols
