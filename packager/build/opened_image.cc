#include "build/opened_image.h"

namespace pack {

OpenedImage OpenedImage::open(const fs::path& path) {
  if (!is_dir(path)) return {path, read_file(path), {}, std::nullopt};
  BuildRecord record = BuildRecord::read(path);
  if (record.format != "cpio") {
    fail(
        "{} holds a root filesystem, not an initrd\n  its checks ran when it was built; look "
        "inside with tar or ls",
        path.native());
  }
  const fs::path file = path / record.image_file;
  return {file, read_file(file), path, std::move(record)};
}

}  // namespace pack
