#include "formats/disk/finished_image.h"

#include <algorithm>

#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/tarball.h"
#include "formats/disk/ext4.h"
#include "formats/disk/squashfs.h"

namespace pack::inline formats {
namespace {

bool is_filesystem(std::string_view data) {
  return is_ext(data) || is_squashfs(data);
}

bool is_filesystem_or_disk(std::string_view data) {
  return is_filesystem(data) || is_disk(data);
}

uint64_t filesystem_size(const Bytes& image) {
  return is_squashfs(image.view()) ? squashfs_size(image) : ext4_size(image);
}

// Such as a hash tree or a signature. Empty if there are only zeros.
Bytes after_filesystem(const Bytes& image) {
  const Bytes rest = image.slice(filesystem_size(image));
  return rest.slice(rest.view().find_first_not_of('\0'));
}

void refuse_closed(const Bytes& data, const std::string& name) {
  if (const std::optional<Fault> closed = closed_container(data.view())) {
    fail("unsupported-image", "{} is {}, which pack cannot open\n  {}", name, closed->cause,
         closed->cure);
  }
}

Partition choose_partition(const Disk& disk, const std::string& name, const std::string& part) {
  std::vector<Partition> found;
  Strings described;
  for (const Partition& partition : disk.partitions) {
    const bool is_wanted = part.empty() || parse_number(part) == partition.number;
    if (is_wanted && is_filesystem(partition.bytes.view())) found.push_back(partition);
    described.push_back(fmt::format("{} is {} of {}", partition.number,
                                    describe_contents(partition.bytes.view()),
                                    human_size(partition.bytes.size())));
  }
  if (found.size() == 1) return found[0];
  if (found.size() > 1) {
    fail("several-images", "{} has several filesystems: partition {}\n  pick one, as in {}:{}",
         name, join(described, "; "), name,
         std::ranges::max(found, {}, [](const Partition& one) { return one.bytes.size(); }).number);
  }
  const Partition largest =
      std::ranges::max(disk.partitions, {}, [](const Partition& one) { return one.bytes.size(); });
  if (part.empty())
    refuse_closed(largest.bytes, fmt::format("partition {} of {}", largest.number, name));
  fail("unsupported-image", "{} has no ext4 or SquashFS partition{}: partition {}\n  {}", name,
       part.empty() ? "" : " " + part, join(described, "; "),
       part.empty() ? "mount its root, and name the directory" : "pick another");
}

void take_filesystem(FinishedImage& image, const std::string& part) {
  image.bytes = image.whole;
  if (!is_filesystem(image.whole.view())) {
    image.disk = Disk::read(image.whole, image.name);
    image.partition = choose_partition(*image.disk, image.name, part);
    image.bytes = image.partition.bytes;
    image.has_verity = std::ranges::any_of(image.disk->partitions, &Partition::is_verity);
  }
  image.kind = is_squashfs(image.bytes.view()) ? ImageKind::squashfs : ImageKind::ext4;
  image.has_verity = image.has_verity || is_verity_hash_tree(after_filesystem(image.bytes).view());
}

std::vector<FinishedImage> images_in_layout(const LayoutFiles& files, FinishedImage common,
                                            const std::string& tag) {
  common.kind = ImageKind::container;
  std::vector<FinishedImage> images;
  Strings tags;
  for (ContainerImage& found : find_container_images(files, common.name)) {
    for (const std::string& known : found.tags) add_once(tags, known);
    const auto is_wanted = [&](const std::string& known) {
      return known == tag || known.ends_with(":" + tag) || known.ends_with("/" + tag);
    };
    if (!tag.empty() && std::ranges::none_of(found.tags, is_wanted)) continue;
    images.emplace_back(common).container = std::move(found);
  }
  if (!images.empty()) return images;
  fail("not-in-image", "{} has no tag `{}`{}", common.name, tag, suggest(tag, tags));
}

// Reading a whole root filesystem to find out would double the time to open it.
std::optional<LayoutFiles> layout_in_archive(const Bytes& plain, const std::string& name) {
  bool may_be_layout = false;
  for_each_member(plain, name, [&](const ArchiveMember& member) {
    may_be_layout = !member.path.is_root() && may_start_layout(member.path);
    return member.path.is_root();
  });
  if (!may_be_layout) return std::nullopt;
  const LayoutFiles files = [tree = read_archive(plain, name)](const std::string& path) {
    return tree.read(path);
  };
  return is_container_layout(files) ? std::optional(files) : std::nullopt;
}

LayoutFiles files_of_directory(const fs::path& directory, const ReadHostFile& read) {
  return [=](const std::string& path) {
    const fs::path file = directory / ImagePath(path).relative();
    return is_file(file) ? std::optional(read(file)) : std::nullopt;
  };
}

void refuse_part(const FinishedImage& image, const std::string& part) {
  if (part.empty() || image.disk) return;
  fail("not-in-image", "{} has neither tags nor partitions\n  leave out `:{}`", image.name, part);
}

}  // namespace

Initrd FinishedImage::read(const KeepData& keep, const ReadLimits& limits) const {
  Initrd found;
  if (container) {
    found = container->read(name, limits);
    for (const ContainerImage::Layer& layer : container->layers) found.size += layer.data.size();
    return found;
  }
  if (kind == ImageKind::directory) {
    found = read_directory(folder, read_host, keep, limits);
    found.size = found.tree.file_bytes();
    return found;
  }
  if (is_initrd()) {
    found = read_initrd(bytes, name, keep, limits);
    for (const Bytes& other : unified ? unified->other_initrds : std::vector<Bytes>()) {
      found.hidden.push_back({"/initrd-of-another-profile", other});
    }
    return found;
  }
  if (kind == ImageKind::archive) {
    found.tree = read_archive(bytes, name, &found.hidden);
    if (found.tree.size() > limits.entries) fail_too_many_entries(name, limits);
    add_what_follows_tarball(bytes, name, found.hidden);
  } else {
    found = (kind == ImageKind::ext4 ? read_ext4 : read_squashfs)(bytes, name, keep, limits);
    const Bytes rest = after_filesystem(bytes);
    if (!rest.empty() && !is_verity_hash_tree(rest.view())) {
      found.hidden.push_back({kAfterTheEnd, rest});
    }
    for (const Partition& other : disk ? disk->partitions : std::vector<Partition>()) {
      if (other.number == partition.number || is_verity_hash_tree(other.bytes.view())) continue;
      found.hidden.push_back({fmt::format("/partition-{}", other.number), other.bytes});
    }
  }
  found.size = stored.size();
  return found;
}

std::pair<fs::path, std::string> split_image_name(const std::string& name) {
  for (size_t colon = 0; !is_present(name) && (colon = name.find(':', colon + 1)) != name.npos;) {
    if (is_present(name.substr(0, colon))) return {name.substr(0, colon), name.substr(colon + 1)};
  }
  return {name, ""};
}

std::vector<FinishedImage> images_in_file(const Bytes& file, const std::string& name,
                                          const std::string& part) {
  FinishedImage image{.name = name, .bytes = file, .whole = file, .stored = file};
  if (is_filesystem_or_disk(file.view())) {
    take_filesystem(image, part);
  } else if (is_archive(file)) {
    image.kind = ImageKind::archive;
    image.whole = image.bytes = unwrap_archive(file, name);
    if (const auto files = layout_in_archive(image.bytes, name)) {
      return images_in_layout(*files, image, part);
    }
  } else if (holds_filesystem(file)) {
    image.whole = decompress_if_needed(file, name);
    take_filesystem(image, part);
  } else {
    image.unified = UnifiedKernel::read(file, name);
    if (image.unified) image.bytes = image.unified->initrd;
    if (image.unified && image.bytes.empty()) {
      fail("not-an-initrd",
           "{} is a unified kernel image with no initrd\n  name the root filesystem that it boots, "
           "and give this file to --kernel",
           name);
    }
    if (!starts_like_initrd(image.bytes)) refuse_closed(image.bytes, name);
  }
  refuse_part(image, part);
  return {image};
}

std::vector<FinishedImage> images_in_directory(const fs::path& directory, const ReadHostFile& read,
                                               const std::string& part) {
  const FinishedImage image{
      .name = directory, .kind = ImageKind::directory, .folder = directory, .read_host = read};
  if (is_container_directory(directory)) {
    return images_in_layout(files_of_directory(directory, read), image, part);
  }
  refuse_part(image, part);
  return {image};
}

bool is_container_directory(const fs::path& directory) {
  return is_container_layout(files_of_directory(directory, read_host_file));
}

void keep_platform(std::vector<FinishedImage>& images, const std::string& platform) {
  if (platform.empty() || !images.at(0).container) return;
  const std::string name = images[0].name;
  Strings platforms;
  std::erase_if(images, [&](const FinishedImage& image) {
    const ContainerImage& container = *image.container;
    add_once(platforms, container.platform);
    return !contains("/" + container.platform + "/", "/" + platform + "/") &&
           !(container.arch && to_string(*container.arch) == platform);
  });
  if (!images.empty()) return;
  fail("not-in-image", "{} has no image for `{}`\n  it has {}", name, platform,
       join(platforms, ", "));
}

FinishedImage pick_image(std::vector<FinishedImage> images, Arch arch) {
  if (images.size() > 1) keep_platform(images, to_string(arch));
  if (images.size() == 1) return std::move(images[0]);
  Strings choices;
  for (const FinishedImage& image : images) {
    const ContainerImage& container = *image.container;
    choices.push_back(fmt::format("{}{} for {}", image.name,
                                  container.tags.empty() ? "" : ":" + container.tags[0],
                                  container.platform));
  }
  fail("several-images", "{} holds several images: {}\n  name one with its tag, or with --platform",
       images[0].name, join_some(choices, 6));
}

bool holds_filesystem(const Bytes& file) {
  return is_filesystem_or_disk(file.view()) || is_filesystem_or_disk(first_decoded_piece(file));
}

std::optional<std::vector<ArchivedFile>> files_inside(const Bytes& file, const std::string& name) {
  if (is_filesystem(file.view()))
    return images_in_file(file, name)[0].read(keep_all, {}).all_files();
  std::vector<ArchivedFile> files;
  if (is_disk(file.view())) {
    for (const Partition& one : Disk::read(file, name).partitions) {
      if (!is_verity_hash_tree(one.bytes.view())) files.push_back({"a partition", one.bytes});
    }
    return files;
  }
  const std::optional<UnifiedKernel> unified = UnifiedKernel::read(file, name);
  if (!unified) return std::nullopt;
  files.push_back({"an initrd", unified->initrd});
  for (const Bytes& other : unified->other_initrds) files.push_back({"an initrd", other});
  return files;
}

}  // namespace pack::inline formats
