#pragma once

#include "formats/perfdata/recording.h"

namespace pack::inline formats {

// Writes a recording that came as a stream in the form that perf gives to a file. Of a compressed
// stream, stock perf cannot list the build ids, and it looks up the vDSO in the host's own.
void write_stream_as_file(const Recording& stream, const Sink& sink);

}  // namespace pack::inline formats
