#include "base/release.h"

namespace pack::inline base {

std::optional<fs::path> release_file(const fs::path& relative) {
  std::error_code error;
  const fs::path program = fs::read_symlink("/proc/self/exe", error);
  const fs::path file = program.parent_path().parent_path() / "lib/pack" / relative;
  return !error && is_file(file) ? std::optional(file) : std::nullopt;
}

}  // namespace pack::inline base
