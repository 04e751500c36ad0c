#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

// A kernel's command line, read as the kernel reads it.

namespace pack::inline formats {

// Splits at blanks outside double quotes. The quotes stay.
Strings command_line_words(std::string_view line);
// The "console" of "console=ttyS0".
std::string parameter_name(std::string_view word);
// The last value of a parameter, without quotes. What follows `--` is init's, and does not count.
std::optional<std::string> parameter_value(std::string_view line, std::string_view name);

}  // namespace pack::inline formats
