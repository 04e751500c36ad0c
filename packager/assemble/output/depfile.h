#pragma once

#include <set>
#include <string>

namespace pack::assemble {

// A rule that both Make and Ninja read. Each input also gets an empty rule, so that one which is
// deleted causes a rebuild and not an error.
std::string make_depfile(const std::string& target, const std::set<std::string>& inputs);

}  // namespace pack::assemble
