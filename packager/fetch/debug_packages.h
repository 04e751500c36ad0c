#pragma once

#include <set>

#include "fetch/sources.h"

namespace pack::fetch {

struct DebugPackageSearch {
  bool is_on = true;
  // The archive that has the suite RELEASE-debug. Empty for Debian's own; "none" for no such
  // archive.
  std::string mirror{};
  std::string keyring{};
};

// Where the debug packages of a root of this Debian release are, in the order in which to look.
std::vector<AptSettings> debug_archives(const std::string& codename,
                                        const DebugPackageSearch& search);

// The debug packages of what dpkg has installed in `root`, as far as they have any of these build
// ids. An archive that cannot be reached costs a note.
std::vector<Root> find_debug_packages(const FileSystem& root, std::set<std::string> wanted_ids,
                                      const DebugPackageSearch& search, Sources& sources);

}  // namespace pack::fetch
