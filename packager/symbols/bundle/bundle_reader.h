#pragma once

#include <optional>
#include <set>
#include <string>

#include "formats/image/file_system.h"
#include "symbols/bundle/layout.h"

namespace pack::symbols {

// Reads a stored bundle, one item at a time and on any thread. The files are the truth, so perf's
// own cache, which has no list, reads too. No link is followed out of the bundle.
class BundleReader {
 public:
  // A bundle directory, a build directory, a cache of perf's, or a tarball of one of these.
  // Nothing if `path` is something else.
  static std::optional<BundleReader> open(const fs::path& path);
  static std::optional<BundleReader> of_archive(const Bytes& file, const fs::path& path);
  // The directory itself, whatever it holds so far; or the tarball that holds `archive`.
  explicit BundleReader(fs::path path, Root archive = nullptr);

  const Listing& listing() const { return listing_; }
  // Of all that is listed or linked.
  std::set<std::string> keys() const;
  // Nothing if it is neither listed nor of any use.
  std::optional<BundleItem> load(const std::string& key) const;

 private:
  Root root() const;

  fs::path path_;
  Root archive_;
  Listing listing_;
};

// A directory of this host that is no build's input. It keeps all that it has read.
Root unrecorded_root(const fs::path& directory);

// The folder of a directory that holds a bundle: the directory itself, or a build's symbols/.
std::optional<fs::path> bundle_folder(const fs::path& directory);

}  // namespace pack::symbols
