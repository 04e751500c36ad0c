#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace pack::inline formats {

// Windows ships an IGVM file as the resource of type VMFW in a DLL. Gives nothing for any other
// file, and fails on such a DLL that is cut short. `name` is for errors.
std::optional<Bytes> firmware_in_dll(const Bytes& file, const std::string& name);

}  // namespace pack::inline formats
