#include "build/opened_image.h"

#include <algorithm>

#include "base/log.h"

namespace pack {
namespace {

OpenedImage open_build_directory(const fs::path& path) {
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

std::vector<OpenedImage> open_igvm(const Bytes& bytes, const std::string& name,
                                   const std::string& wanted) {
  const auto file = std::make_shared<const IgvmFile>(bytes, name);
  const IgvmPlatform* chosen = wanted.empty() ? nullptr : &file->platform(wanted);
  std::vector<OpenedImage> images;
  for (const IgvmPlatform& platform : file->platforms()) {
    if (chosen != nullptr && chosen != &platform) continue;
    const Bytes initrd = file->initrd(platform);
    auto same = std::ranges::find(images, initrd, &OpenedImage::bytes);
    if (same == images.end()) {
      same = images.insert(same, {.name = "the initrd in " + name, .bytes = initrd, .igvm = file});
    }
    same->platforms.push_back(&platform);
  }
  return images;
}

}  // namespace

std::vector<OpenedImage> OpenedImage::open_all(const fs::path& path, const std::string& platform) {
  if (is_dir(path)) return {open_build_directory(path)};
  const Bytes bytes = read_file(path);
  if (is_igvm(bytes)) return open_igvm(bytes, path, platform);
  return {{path, bytes}};
}

OpenedImage OpenedImage::open(const fs::path& path, const std::string& platform) {
  std::vector<OpenedImage> images = open_all(path, platform);
  if (images.size() > 1) {
    warn(
        "the platforms of {} hold different initrds; this is the one of {}\n  pick another with "
        "--platform, such as {}",
        path.native(), images[0].platform_names(), images[1].platforms[0]->name);
  }
  return std::move(images[0]);
}

std::string OpenedImage::platform_names() const {
  Strings names;
  for (const IgvmPlatform* platform : platforms) names.push_back(platform->name);
  return join(names, ", ");
}

}  // namespace pack
