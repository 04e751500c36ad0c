#pragma once

#include <map>
#include <optional>
#include <vector>

#include "formats/archive/tarball.h"

// What dpkg and apk know of the packages in a root.

namespace pack::inline formats {

struct Package {
  // "deb" or "apk", as in a package URL.
  std::string type;
  // The ID of os-release: "debian".
  std::string vendor;
  std::string name;
  std::string version;
  std::string architecture;
  // The package of source code that it was built from.
  std::string source{};
  // All of these apply. Each is as its maintainer wrote it: "GPL-2+ or Artistic".
  Strings licences{};

  auto operator<=>(const Package&) const = default;
};

// A value of /etc/os-release; empty if it has none.
std::string os_release(const FileSystem& root, const std::string& key);

// `root` has its copyright file, if anything does.
Package debian_package(ControlFields control, const FileSystem& root, const std::string& vendor);

// Those that the root's own database lists, unless all their files are gone.
std::vector<Package> installed_packages(const FileSystem& root);

// By the path in `root`.
using FileContents = std::map<ImagePath, Bytes>;
// The packages of the root's dpkg that brought any of these files, with just these contents.
std::vector<Package> packages_that_brought(const FileSystem& root, const FileContents& files);

}  // namespace pack::inline formats
