#pragma once

#include <memory>
#include <optional>

#include "formats/archive/initrd.h"
#include "formats/igvm/file.h"
#include "verify/record.h"

namespace pack::verify {

// An IMAGE argument: an initrd made by any tool, a build directory, an IGVM file or a firmware DLL.
struct OpenedImage {
  std::string name;
  Bytes bytes;
  fs::path directory{};
  std::optional<BuildRecord> record{};
  std::shared_ptr<const IgvmFile> igvm{};
  // Those of the IGVM file's guests that boot these bytes.
  std::vector<const LoadedGuest*> guests{};

  // Just one, unless the guests that `platform` picks from an IGVM file differ in initrd or init.
  static std::vector<OpenedImage> open_all(const fs::path& path, const std::string& platform);
  // The first of those, with a warning if there are more.
  static OpenedImage open(const fs::path& path, const std::string& platform);

  Initrd read(const KeepData& keep, const ReadLimits& limits) const {
    return read_initrd(bytes, name, keep, limits);
  }
  // "snp, tdx"
  std::string platform_names() const;
  // For a build directory: the guests of the IGVM manifest that the build named, if any.
  std::vector<IgvmGuest> planned_guests() const;
};

}  // namespace pack::verify
