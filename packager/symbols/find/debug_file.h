#pragma once

#include <functional>
#include <optional>

#include "fetch/sources.h"
#include "fetch/sysroot.h"
#include "symbols/bundle/item.h"

// A file that is meant for a program but does not match it is an error: a wrong name is worse
// than none.

namespace pack::symbols {

using fetch::FoundFile;

// Where debug files are sought, after the program's own surroundings.
struct DebugPlaces {
  // Build-id directories, debug packages and bundles.
  std::vector<Root> roots{};
  fetch::Sysroot* sysroot = nullptr;
  std::function<std::optional<Bytes>(const std::string& build_id)> download{};
  // Gives a dwz file that is at hand under any name; empty if there is none.
  std::function<Bytes(const std::string& build_id)> alternate{};
};

// Where a package, a build-id directory and a debuginfod tree keep the debug file of that id.
Strings build_id_paths(const std::string& id);
std::optional<FoundFile> find_by_build_id(const std::string& id, const DebugPlaces& places);

// Fails unless `named` is the debug file of `program`.
void require_debug_file(const ElfFile& program, const std::string& name, const FoundFile& named);

// The separate debug file of `program`: by its debuglink, as a .dbg or .debug sibling, in a
// kernel package's debug-files, or by build id. `found` says where the program came from, if that
// is known.
std::optional<FoundFile> find_debug_file(const ElfFile& program, const FoundFile& found,
                                         bool trusts_sibling, const DebugPlaces& places);

// The item for a program and its debug file, with the dwz file and the split units that their
// DWARF refers to. Warns of those that are not found.
BundleItem item_with_debug_files(const ElfFile& program, const std::string& name,
                                 const FoundFile& found, const std::optional<FoundFile>& debug,
                                 const DebugPlaces& places);

}  // namespace pack::symbols
