#include "verify/opened_image.h"

#include <algorithm>

#include "base/log.h"
#include "formats/igvm/plan.h"

namespace pack::verify {
namespace {

OpenedImage open_build_directory(const fs::path& path) {
  BuildRecord record = BuildRecord::read(path);
  if (record.format != "cpio") {
    fail("root-filesystem",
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
  std::vector<OpenedImage> images;
  for (const LoadedGuest* guest : file->select(wanted)) {
    const Bytes initrd = file->initrd(*guest);
    auto same = std::ranges::find_if(images, [&](const OpenedImage& image) {
      const LoadedGuest& first = *image.guests[0];
      return image.bytes == initrd && first.role == guest->role && first.init() == guest->init();
    });
    if (same == images.end()) {
      same = images.insert(same, {.name = "the initrd in " + name, .bytes = initrd, .igvm = file});
    }
    same->guests.push_back(guest);
  }
  return images;
}

}  // namespace

std::vector<OpenedImage> OpenedImage::open_all(const fs::path& path, const std::string& platform) {
  if (is_dir(path)) return {open_build_directory(path)};
  const Bytes bytes = read_file(path);
  if (is_igvm(bytes, path)) return open_igvm(bytes, path, platform);
  return {{path, bytes}};
}

OpenedImage OpenedImage::open(const fs::path& path, const std::string& platform) {
  std::vector<OpenedImage> images = open_all(path, platform);
  const auto other = std::ranges::find_if(
      images, [&](const OpenedImage& image) { return image.bytes != images[0].bytes; });
  if (other != images.end()) {
    warn("several-initrds",
         "the guests of {} have different initrds; this is the one of {}\n  pick another with "
         "--platform, such as {}",
         path.native(), images[0].platform_names(), other->guests[0]->label());
  }
  return std::move(images[0]);
}

std::string OpenedImage::platform_names() const {
  Strings names;
  for (const LoadedGuest* guest : guests) names.push_back(guest->label());
  return join(names, ", ");
}

std::vector<IgvmGuest> OpenedImage::planned_guests() const {
  const fs::path file = directory / "igvm/manifest.json";
  if (!record || !is_file(file)) return {};
  const IgvmPlan plan = IgvmPlan::parse(read_file(file), file, record->arch);
  std::vector<IgvmGuest> planned = plan.guests();
  // Version 1 of a build directory may also have a default guest of type `linux`.
  const bool is_unasked =
      plan.is_default_for(record->init) || std::ranges::none_of(planned, &IgvmGuest::has_registers);
  return is_unasked ? std::vector<IgvmGuest>() : planned;
}

}  // namespace pack::verify
