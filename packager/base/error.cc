#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace pack {

std::string Origin::str() const {
  return line > 0 ? fmt::format("{}:{}", file, line) : file;
}

Error::Error(const Origin& origin, const std::string& message)
    : std::runtime_error(origin.file.empty() ? message : origin.str() + ": " + message),
      has_origin_(!origin.file.empty()) {}

void fail_errno(std::string_view action, std::string_view path) {
  const int code = errno;
  std::string_view cure;
  if (code == ENOSPC || code == EDQUOT) cure = "\n  free some space there, then try again";
  if (code == ELOOP) cure = "\n  a symlink on that path leads back to itself";
  fail("cannot {} {}: {}{}", action, path, std::generic_category().message(code), cure);
}

}  // namespace pack
