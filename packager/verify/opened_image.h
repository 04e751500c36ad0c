#pragma once

#include <memory>
#include <optional>

#include "formats/disk/finished_image.h"
#include "formats/igvm/file.h"
#include "verify/record.h"

namespace pack::verify {

// A root filesystem as a file that a guest can have as its disk.
struct BootDisk {
  fs::path file;
  // "ext4" or "squashfs".
  std::string filesystem;
  uint64_t offset = 0;
  uint64_t size = 0;
  // 0 if the file has no partitions.
  unsigned partition = 0;
};

// An IMAGE argument: a finished image by itself, or the one in a build directory, an IGVM file or a
// firmware DLL.
struct OpenedImage : FinishedImage {
  // The file of the host that has `stored`.
  fs::path file{};
  fs::path directory{};
  std::optional<BuildRecord> record{};
  std::shared_ptr<const IgvmFile> igvm{};
  // Those of the IGVM file's guests that boot these bytes.
  std::vector<const LoadedGuest*> guests{};
  // That of a UKI, or of the UKI that a build directory was made from.
  std::string command_line{};

  // Just one, unless the guests that `platform` picks from an IGVM file differ in initrd or init,
  // or a container layout has several images.
  static std::vector<OpenedImage> open_all(const fs::path& path, const std::string& platform,
                                           const ReadHostFile& read = read_host_file);
  // Of an IGVM file, the first of those, with a warning if there are more. Of a layout, the one for
  // `arch`.
  static OpenedImage open(const fs::path& path, const std::string& platform,
                          Arch arch = host_arch(), const ReadHostFile& read = read_host_file);

  // "snp, tdx", or "v1 for linux/arm64".
  std::string platform_names() const;
  // For a build directory: the guests of the IGVM manifest that the build named, if any.
  std::vector<IgvmGuest> planned_guests() const;
  // The program that the kernel would start, as far as the image itself says. `tree` is its own.
  std::string init(const Tree& tree) const;

  // For a root filesystem. This is the user's own file where that will do, so it must not be
  // written to. Otherwise it is made in `scratch`.
  BootDisk as_disk(const Tree& tree, const TempDir& scratch) const;
  // What a build directory has of its kernel's modules for a disk and a network card.
  Tree spare_modules() const;
};

// Tells the checks what holds the files.
void describe_format(const FinishedImage& image, Subject& subject);

constexpr const char* kKernelFileCure =
    "name the kernel's file; only `pack inject` and a manifest take a package such as `apt:NAME`";

}  // namespace pack::verify
