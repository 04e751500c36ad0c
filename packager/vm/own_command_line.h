#pragma once

#include <string>

#include "base/text.h"

namespace pack::vm {

// An image's own kernel command line, divided into what a test boot can use and what it cannot.
struct OwnCommandLine {
  explicit OwnCommandLine(const std::string& line);

  std::string kept;
  Strings left_out;
};

}  // namespace pack::vm
