#pragma once

#include <cstdint>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// Gives one .tar.zst, whose bytes depend only on the bundle and on `time`. It has no entries for
// directories, so unpacking it into ~/.debug changes none that is there.
void export_bundle(const Bundle& bundle, int64_t time, const Sink& sink);
// Writes it to a file, and returns its size.
uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time);

}  // namespace pack::symbols
