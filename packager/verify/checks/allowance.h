#pragma once

#include <optional>
#include <string>

#include "formats/image/image_path.h"

namespace pack::verify {

// `ID` or `ID:GLOB`, as --allow and `checks.allow` take it.
struct Allowance {
  std::string check;
  // Nothing for the whole check.
  std::optional<ImagePath> glob;

  static Allowance parse(const std::string& text);
  // A glob that names a directory covers all that is in it.
  bool covers(ImagePath path) const;
};

}  // namespace pack::verify
