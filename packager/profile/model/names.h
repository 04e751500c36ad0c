#pragma once

#include <string>

namespace pack::profile {

// "parse" for "parse.constprop.0" and "parse.cold".
std::string without_clone_marks(std::string name);
// "std::vector::at" for "std::vector<int>::at". Rust's `<T as Trait>` stays.
std::string without_arguments(std::string_view name);

}  // namespace pack::profile
