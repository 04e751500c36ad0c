#pragma once

#include <string>

namespace pack::profile {

// "parse" for "parse.constprop.0" and "parse.cold".
std::string without_clone_marks(std::string name);
// "std::vector::at" for "std::vector<int>::at". `filler` stands for each list of template
// arguments. Rust's `<T as Trait>` is none.
std::string without_arguments(std::string_view name, std::string_view filler = "");
// Every lambda becomes "{lambda}". Its number and its line change with any edit.
std::string with_plain_lambdas(std::string name);
// The same for the ways in which the demangler and gcc's DWARF spell one C++ name. It is no name.
std::string spelling_key(std::string name);

// Whether this file is part of the C or C++ library, or of the loader.
bool is_runtime(std::string_view object);

}  // namespace pack::profile
