#pragma once

#include <map>
#include <string>

#include "base/file_list.h"
#include "symbols/bundle/item.h"

// Where things lie in a bundle, and the format of its list. docs/symbols.md has the table.

namespace pack::symbols {

constexpr unsigned kBundleVersion = 1;
constexpr const char* kBundleList = "bundle.json";

// ".build-id/ab/cdef", which perf follows to a directory; with ".debug" after it, gdb's file.
std::string perf_link(const std::string& id);
// "buildid/ID/WHAT", as a debuginfod client asks for it.
std::string debuginfod_path(const std::string& id, std::string_view what);
std::string object_folder(const std::string& key);
std::string kallsyms_folder(const std::string& id);
std::string vdso_folder(const std::string& id);

// The files of an item, then the links to them.
FileList files_of(const std::string& key, const BundleItem& item);

// What bundle.json says of each key. The items' bytes play no part.
using Listing = std::map<std::string, BundleItem>;

Listing parse_listing(const Bytes& text, const std::string& name);
std::string listing_text(const Listing& listing);

// The links by which `perf --symfs` finds the files that have no build id. A path that two of them
// had leads to neither.
FileList links_by_path(const Listing& listing);

}  // namespace pack::symbols
