#pragma once

#include <set>
#include <string>

#include "base/file_list.h"

// Changes many paths of a directory in one step, with the help of a work folder on its filesystem.
//
// Each path that is replaced first gives way to a symlink that leads to it through `current`, which
// is a symlink to `old`. One rename points `current` at `new`, and the real files then take the
// symlinks' places. Wherever that is cut short, every path leads to the same side, and only the
// last step is left to do.

namespace pack {

// Paths are relative to the directory, and folders come before what is in them.
struct Switch {
  // Each becomes what `new` has under its path, or goes if that has nothing.
  std::set<std::string> replaced;
  // Folders and symlinks through which nothing can be reached before the switch,
  std::vector<std::string> new_folders;
  FileList new_links;
  // and after it.
  std::vector<std::string> leftovers;
};

fs::path new_side(const fs::path& work);

// Returns false, with nothing changed, on a filesystem that cannot do it. After an error, or if
// the process is killed, the work folder must stay until `settle_switch` has succeeded.
bool switch_over(const fs::path& directory, const fs::path& work, const Switch& changes);

// Undoes or finishes a switch that was cut short, if there is one.
void settle_switch(const fs::path& directory, const fs::path& work);

// For other filesystems: one rename after another, with `last` absent until the end.
void switch_one_by_one(const fs::path& directory, const fs::path& work, const Switch& changes,
                       const std::string& last);

}  // namespace pack
