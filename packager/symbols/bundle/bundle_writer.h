#pragma once

#include <string>

#include "symbols/bundle/bundle_reader.h"

namespace pack::symbols {

// Changes a bundle directory that others may be reading or waiting to change. Every file appears
// whole or not at all, and before any link to it, so a writer that is killed leaves a sound bundle.
// Nothing is written through a symlink. What lies under the name of a key counts as pack's own; any
// other file is replaced only if the list accounts for it.
class BundleWriter {
 public:
  // Makes the directory if need be, and holds its lock.
  explicit BundleWriter(const fs::path& directory);
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;
  ~BundleWriter();

  // What was there at the start.
  const BundleReader& before() const { return before_; }

  // Makes the files of `key` those of `item`, and says whether that changed any. `old` is what
  // `before` gave for the key. Different keys may be written at once.
  bool write(const std::string& key, const BundleItem& item, const std::optional<BundleItem>& old);
  // After the files that it names, and before those go that it no longer names.
  void write_listing(const Listing& listing);
  void remove(const std::string& key);

 private:
  bool put(const ListedFile& file);
  void make_parents(const std::string& path) const;
  void erase(const std::string& path) const;

  fs::path directory_;
  Fd lock_;
  BundleReader before_;
  fs::path incoming_;
};

// When the key was last written, even if to no effect, in seconds since 1970.
int64_t last_added(const fs::path& directory, const std::string& key);

}  // namespace pack::symbols
