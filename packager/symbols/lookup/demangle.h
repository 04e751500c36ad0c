#pragma once

#include <string>
#include <string_view>

namespace pack::symbols {

// Reads C++ and both of Rust's schemes; any other name comes back as it is. Without parameters,
// overloads share one name, as they do in perf.
std::string demangle(std::string_view symbol, bool with_parameters);

}  // namespace pack::symbols
