#include "verify/checks/allowance.h"

#include "base/bytes.h"
#include "base/error.h"

namespace pack::verify {

Allowance Allowance::parse(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == std::string::npos) return {text, std::nullopt};
  const std::string glob = text.substr(colon + 1);
  if (ImagePath(glob).is_root()) {
    fail("bad-value", "`{}` names no path\n  write it like {}:/usr/share/*.img", text,
         text.substr(0, colon));
  }
  // A bare name may lie in any directory.
  return {text.substr(0, colon), ImagePath(contains(glob, "/") ? glob : "**/" + glob)};
}

bool Allowance::covers(ImagePath path) const {
  for (; glob && !path.is_root(); path = path.parent()) {
    if (path.matches(*glob)) return true;
  }
  return false;
}

}  // namespace pack::verify
