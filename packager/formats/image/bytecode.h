#pragma once

#include "formats/image/file_system.h"

namespace pack::inline formats {

// Whether this is a Python source whose compiled form holds only while it has this time.
bool has_bytecode_of_time(const FileSystem& root, const ImagePath& source, const FileTime& time);

}  // namespace pack::inline formats
