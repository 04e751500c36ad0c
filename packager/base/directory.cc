#include "base/directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace pack::inline base {
namespace {

// Returns false if the folder is there still. Each level takes a descriptor and a buffer.
bool remove_folder(int base, const char* path, int levels_left) {
  if (levels_left == 0) return false;
  if (faccessat(base, path, R_OK | W_OK | X_OK, AT_EACCESS) != 0) fchmodat(base, path, S_IRWXU, 0);
  const Fd folder = open_folder(base, path);
  for_each_name(folder, [&](std::string_view name, bool is_folder) {
    if (is_folder) {
      remove_folder(folder.get(), name.data(), levels_left - 1);
    } else {
      unlinkat(folder.get(), name.data(), 0);
    }
  });
  return unlinkat(base, path, AT_REMOVEDIR) == 0;
}

bool is_folder_at(int base, const char* path) {
  struct stat status {};
  return fstatat(base, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

Fd open_folder(int base, const char* path) {
  return Fd(openat(base, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool is_folder(const Fd& parent, const dirent64& entry) {
  if (entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  return is_folder_at(parent.get(), entry.d_name);
}

void remove_under(int base, const char* path) noexcept {
  constexpr int kDeepest = 1000;
  if (!is_folder_at(base, path)) {
    unlinkat(base, path, 0);
    return;
  }
  // A program that we started may still be writing there.
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (remove_folder(base, path, kDeepest)) return;
  }
}

}  // namespace pack::inline base
