#pragma once

#include <cstdint>

#include "symbols/bundle.h"

namespace pack {

// Writes one .tar.zst, and returns its size. Its bytes depend only on the bundle and on `time`.
// It has no entries for directories, so unpacking it into ~/.debug changes none that is there.
uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time);

}  // namespace pack
