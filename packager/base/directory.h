#pragma once

#include <dirent.h>

#include <array>
#include <string_view>

#include "base/files.h"

// Work on open directories. It allocates nothing, so it is fast, and safe in a signal handler.

namespace pack::inline base {

// Does not follow a symlink. On failure the descriptor is negative.
Fd open_folder(int base, const char* path);

bool is_folder(const Fd& parent, const dirent64& entry);

// Calls `visit(name, is_folder)` for all but "." and "..". A zero follows each name. Returns
// whether the whole directory could be read.
template <typename Visit>
bool for_each_name(const Fd& folder, Visit visit) {
  alignas(dirent64) std::array<char, 4 * kKiB> buffer;  // NOLINT(*-member-init): filled below
  for (;;) {
    const ssize_t size = getdents64(folder.get(), buffer.data(), buffer.size());
    if (size <= 0) return size == 0;
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(at);
      const std::string_view name = entry.d_name;
      if (name != "." && name != "..") visit(name, is_folder(folder, entry));
      at += entry.d_reclen;
    }
  }
}

// Removes a file or a whole tree, as far as it can.
void remove_under(int base, const char* path) noexcept;

}  // namespace pack::inline base
