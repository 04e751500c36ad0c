#pragma once

#include <optional>
#include <vector>

#include "formats/disk/container.h"
#include "formats/disk/host_directory.h"
#include "formats/disk/partitions.h"
#include "formats/kernel/unified_image.h"

namespace pack::inline formats {

// What holds the files of an image. A UKI or a disk only wraps one of these.
enum class ImageKind { initrd, directory, archive, container, ext4, squashfs };

// An image of any kind, made by any tool.
struct FinishedImage {
  std::string name;
  // The initrd, the filesystem, or the archive without its compression.
  Bytes bytes{};
  ImageKind kind = ImageKind::initrd;
  // The whole file, without its compression unless it is an initrd. A directory has none.
  Bytes whole{};
  // The file as it is stored.
  Bytes stored{};
  // Of a directory: its path, and how its files are read.
  fs::path folder{};
  ReadHostFile read_host = read_host_file;
  std::optional<Disk> disk{};
  // The one of that disk that `bytes` is.
  Partition partition{};
  std::optional<UnifiedKernel> unified{};
  std::optional<ContainerImage> container{};
  // A hash tree for dm-verity comes with it.
  bool has_verity = false;

  bool is_initrd() const { return kind == ImageKind::initrd; }
  // What else ships in the file, such as other partitions, counts as hidden.
  Initrd read(const KeepData& keep, const ReadLimits& limits) const;
};

// `PATH:PART` picks a tag of a container layout or a partition of a disk, unless a file has that
// very name. With no part, the second is empty.
std::pair<fs::path, std::string> split_image_name(const std::string& name);

// There is just one, unless it is a container layout. Whatever pack does not know counts as an
// initrd, whose reader says what it looks like.
std::vector<FinishedImage> images_in_file(const Bytes& file, const std::string& name,
                                          const std::string& part = "");
std::vector<FinishedImage> images_in_directory(const fs::path& directory, const ReadHostFile& read,
                                               const std::string& part = "");
bool is_container_directory(const fs::path& directory);

// Leaves those for this platform, such as "linux/arm64" or "aarch64". Fails if there is none.
void keep_platform(std::vector<FinishedImage>& images, const std::string& platform);
// The only one, or else the only one for `arch`.
FinishedImage pick_image(std::vector<FinishedImage> images, Arch arch);

// Whether it is ext4, SquashFS or a disk, compressed or not.
bool holds_filesystem(const Bytes& file);

// What is directly inside a filesystem, a disk or a UKI; nothing for any other file.
std::optional<std::vector<ArchivedFile>> files_inside(const Bytes& file, const std::string& name);

}  // namespace pack::inline formats
