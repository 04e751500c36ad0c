#pragma once

#include <string>

#include "base/text.h"

namespace pack::vm {

// An image's own kernel command line, divided into what a boot by pack can use and what it cannot.
struct OwnCommandLine {
  // What follows `--` is of use only `with_init`.
  explicit OwnCommandLine(const std::string& line, bool with_init = false);

  // That which starts pack's init, with what is kept and all that the user appends.
  std::string for_boot(const std::string& appended) const;

  std::string kept;
  Strings for_init;
  Strings left_out;
};

}  // namespace pack::vm
