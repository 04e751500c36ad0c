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
  if (action.starts_with("create")) {
    if (code == EACCES || code == EROFS) cure = "\n  choose a place that you may write to";
    if (code == ENOTDIR) cure = "\n  a file is in the way: remove it, or choose another name";
    if (code == EISDIR) cure = "\n  name a file in it";
  } else if (code == EACCES) {
    cure = "\n  give this user access to it, with chown or chmod";
  }
  fail("io-error", "cannot {} {}: {}{}", action, path, std::generic_category().message(code), cure);
}

}  // namespace pack::inline base
