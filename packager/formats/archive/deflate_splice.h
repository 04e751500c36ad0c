#pragma once

#include <string>

namespace pack::inline formats {

// Turns a whole raw deflate stream into one that is not finished and ends on a byte, so that
// another stream can follow it as if it were the same. That is zlib's Z_SYNC_FLUSH, which
// libdeflate lacks. The stream must be one that a compressor has just made.
void leave_deflate_open(std::string& stream);

}  // namespace pack::inline formats
