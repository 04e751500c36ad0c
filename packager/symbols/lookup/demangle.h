#pragma once

#include <string>
#include <string_view>

namespace pack::symbols {

// The name as its programmer wrote it. This reads C++, D and both of Rust's schemes, and drops what
// compilers and linkers add to keep names apart. Without parameters, overloads share one name, as
// they do in perf.
std::string demangle(std::string_view symbol, bool with_parameters);

}  // namespace pack::symbols
