#pragma once

#include <string>
#include <string_view>

namespace pack::inline formats {

// Fails, with the cause and the cure, if `file` is a binary recording that something has treated as
// text. It is for a file that cannot be read whole: a sound one may show the signs by chance.
void refuse_if_mangled(std::string_view file, const std::string& name);

}  // namespace pack::inline formats
