#pragma once

#include <map>

#include "base/text.h"

namespace pack::inline formats {

// The licences of a package as one SPDX expression. A licence that pack does not know for one of
// SPDX's list gets a reference instead, which goes into `references` with what the package calls
// it.
std::string spdx_expression(const Strings& licences,
                            std::map<std::string, std::string>& references);

}  // namespace pack::inline formats
