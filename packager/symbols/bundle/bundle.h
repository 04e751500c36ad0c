#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/file_list.h"
#include "symbols/bundle/item.h"

namespace pack::symbols {

class BundleReader;

// The host's symbols for images, by build id. Stored, it is a directory that perf, gdb and
// debuginfod clients each read as it is. docs/symbols.md has the layout.
class Bundle {
 public:
  // A bundle directory, a build directory, an exported bundle, a `perf archive` or a cache of
  // perf's. Items are read when they are first asked for, on any thread.
  static Bundle open(const fs::path& path);
  // Nothing if `path` is none of those.
  static std::optional<Bundle> try_open(const fs::path& path);

  // Combines it with what is known of that key. Its dwz file becomes an item too.
  void add(const std::string& key, const BundleItem& item);
  void add(const Items& items);
  const BundleItem* find(const std::string& key) const;
  // The keys that start like this. It reads no item.
  Strings keys_starting(const std::string& start) const;
  const std::map<std::string, BundleItem>& items() const;
  // Fails if one is damaged, so that the damage does not spread.
  Items sound_items() const;

  // Empty unless it was opened.
  const fs::path& path() const { return path_; }
  // The list comes first.
  FileList files() const;

 private:
  fs::path path_;
  // Null once all is read.
  mutable std::shared_ptr<const BundleReader> unread_;
  mutable std::optional<std::set<std::string>> stored_keys_;
  mutable std::map<std::string, BundleItem> items_;
};

// The items, and those that they bring with them: their dwz files.
Items with_alternates(Items items);

// Programs are cut down to `programs` and kernels to `kernels`, each `names` or `full`.
Items at_level(const Items& items, Holds programs, Holds kernels);

}  // namespace pack::symbols
