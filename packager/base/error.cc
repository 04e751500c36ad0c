#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace pack::inline base {

void throw_error(DiagnosticId id, const Origin& place, std::string_view message) {
  throw Error(Diagnostic::from_message(id, Severity::error, place, message));
}

void fail_errno(std::string_view action, std::string_view path) {
  const int code = errno;
  std::string_view cure;
  if (code == ENOSPC || code == EDQUOT) cure = "\n  free some space there, then try again";
  if (code == ELOOP) cure = "\n  a symlink on that path leads back to itself";
  fail("io-error", "cannot {} {}: {}{}", action, path, std::generic_category().message(code), cure);
}

}  // namespace pack::inline base
