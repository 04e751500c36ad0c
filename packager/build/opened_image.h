#pragma once

#include <optional>

#include "archive/initrd.h"
#include "build/record.h"

namespace pack {

// An IMAGE argument: an initrd made by any tool, or a build directory.
struct OpenedImage {
  std::string name;
  Bytes bytes;
  fs::path directory;
  std::optional<BuildRecord> record;

  static OpenedImage open(const fs::path& path);
  Initrd read(const KeepData& keep, const ReadLimits& limits) const {
    return read_initrd(bytes, name, keep, limits);
  }
};

}  // namespace pack
