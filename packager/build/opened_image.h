#pragma once

#include <memory>
#include <optional>

#include "archive/initrd.h"
#include "build/record.h"
#include "igvm/file.h"

namespace pack {

// An IMAGE argument: an initrd made by any tool, a build directory, or an IGVM file.
struct OpenedImage {
  std::string name;
  Bytes bytes;
  fs::path directory{};
  std::optional<BuildRecord> record{};
  std::shared_ptr<const IgvmFile> igvm{};
  // Those of the IGVM file's platforms that hold these bytes.
  std::vector<const IgvmPlatform*> platforms{};

  // One for each different initrd of an IGVM file, unless `platform` picks one; otherwise just one.
  static std::vector<OpenedImage> open_all(const fs::path& path, const std::string& platform);
  // The first of those, with a warning if there are more.
  static OpenedImage open(const fs::path& path, const std::string& platform);

  Initrd read(const KeepData& keep, const ReadLimits& limits) const {
    return read_initrd(bytes, name, keep, limits);
  }
  // "snp, tdx"
  std::string platform_names() const;
};

}  // namespace pack
