#include "verify/opened_image.h"

#include <algorithm>

#include "base/log.h"
#include "base/output.h"
#include "formats/archive/tarball.h"
#include "formats/disk/ext4.h"
#include "formats/disk/sparse_file.h"
#include "formats/disk/squashfs.h"
#include "formats/igvm/plan.h"
#include "formats/kernel/command_line.h"

namespace pack::verify {
namespace {

// Container tools name an image in ways that are no path.
std::string cure_for_absent(const std::string& name) {
  if (name.starts_with("docker://")) {
    return "pack has no registry client: run `skopeo copy docker://NAME oci:image`, and name "
           "`image`";
  }
  if (contains(name, "://")) return "download it, and name the file";
  const std::string transport = name.substr(0, name.find(':') + 1);
  if (has({"oci:", "oci-archive:", "docker-archive:"}, transport)) {
    return fmt::format("leave out `{}`: pack goes by what is in the file or folder", transport);
  }
  if (!transport.empty()) {
    return "for an image that Docker or Podman holds, run `docker save NAME -o image.tar`, and "
           "name that file";
  }
  return "name an image, or the directory that `pack build` or `pack inject` wrote";
}

// A build that was interrupted has no record, and a root filesystem may have any file.
bool is_build_directory(const fs::path& path) {
  const auto has_any = [&](const Strings& names) {
    return std::ranges::any_of(names,
                               [&](const std::string& name) { return is_present(path / name); });
  };
  if (has_any({"bin", "etc", "usr"})) return false;
  return has_any({kRecordName, "sbom.spdx.json", "symbols/bundle.json", ".pack-draft"}) ||
         is_present(draft_beside(fs::canonical(path))) || fs::is_empty(path);
}

OpenedImage open_build_directory(const fs::path& path, const std::string& part,
                                 const ReadHostFile& read) {
  BuildRecord record = BuildRecord::read(path);
  const fs::path file = path / record.image_file;
  OpenedImage image{
      {.name = file, .kind = ImageKind::directory, .folder = file, .read_host = read}};
  if (record.format != "dir") {
    const Bytes bytes = read(file);
    const std::string chosen =
        part.empty() && record.partition > 0 ? std::to_string(record.partition) : part;
    // With no entry at all, a tarball is only zeros.
    const bool is_empty = record.format == "tar" && record.contents.entries.empty();
    image = {is_empty
                 ? FinishedImage{file, unwrap_archive(bytes, file), ImageKind::archive, {}, bytes}
                 : images_in_file(bytes, file, chosen).at(0),
             file};
  }
  image.directory = path;
  image.record = std::move(record);
  if (is_file(path / kCommandLineName)) {
    image.command_line =
        trim(decode_text(read(path / kCommandLineName).view(), path / kCommandLineName));
  }
  return image;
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
      same = images.insert(same, OpenedImage{{"the initrd in " + name, initrd}, name});
      same->stored = bytes;
      same->igvm = file;
    }
    same->guests.push_back(guest);
  }
  return images;
}

}  // namespace

std::vector<OpenedImage> OpenedImage::open_all(const fs::path& path, const std::string& platform,
                                               const ReadHostFile& read) {
  const auto [place, part] = split_image_name(path);
  require_input(place, cure_for_absent(place.native()));
  if (is_dir(place) && is_build_directory(place)) return {open_build_directory(place, part, read)};
  const Bytes bytes = is_dir(place) ? Bytes() : read(place);
  if (is_igvm(bytes, place)) return open_igvm(bytes, place, platform);
  std::vector<FinishedImage> found =
      is_dir(place) ? images_in_directory(place, read, part) : images_in_file(bytes, place, part);
  keep_platform(found, platform);
  std::vector<OpenedImage> images;
  for (FinishedImage& one : found) {
    OpenedImage& image = images.emplace_back(OpenedImage{std::move(one), place});
    if (image.unified) image.command_line = image.unified->command_line;
    if (image.has_verity) note("verity", "{} comes with a hash tree for dm-verity", image.name);
  }
  return images;
}

OpenedImage OpenedImage::open(const fs::path& path, const std::string& platform, Arch arch,
                              const ReadHostFile& read) {
  std::vector<OpenedImage> images = open_all(path, platform, read);
  if (images[0].container)
    return {pick_image({images.begin(), images.end()}, arch), images[0].file};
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
  if (container) {
    return container->tags.empty() ? container->platform
                                   : container->tags[0] + " for " + container->platform;
  }
  Strings names;
  for (const LoadedGuest* guest : guests) names.push_back(guest->label());
  return join(names, ", ");
}

std::vector<IgvmGuest> OpenedImage::planned_guests() const {
  const fs::path manifest = directory / "igvm/manifest.json";
  if (!record || !is_file(manifest)) return {};
  const IgvmPlan plan = IgvmPlan::parse(read_file(manifest), manifest, record->arch);
  std::vector<IgvmGuest> planned = plan.guests();
  // Version 1 of a build directory may also have a default guest of type `linux`.
  const bool is_unasked =
      plan.is_default_for(record->init) || std::ranges::none_of(planned, &IgvmGuest::has_registers);
  return is_unasked ? std::vector<IgvmGuest>() : planned;
}

std::string OpenedImage::init(const Tree& tree) const {
  const auto has_entry = [&](std::string_view path) { return tree.walk(path, false).found(); };
  if (igvm) return guests[0]->init();
  if (record && (is_initrd() || has_entry(record->init))) return record->init;
  if (!is_initrd()) return kRootInit;
  if (const auto named = parameter_value(command_line, "rdinit")) return *named;
  // OpenHCL's own build makes such an initrd.
  return !has_entry("/init") && has_entry(kOpenhclInit) ? kOpenhclInit : "/init";
}

BootDisk OpenedImage::as_disk(const Tree& tree, const TempDir& scratch) const {
  BootDisk made{scratch / "root.img", kind == ImageKind::squashfs ? "squashfs" : "ext4",
                partition.offset, bytes.size(), partition.number};
  if (kind != ImageKind::ext4 && kind != ImageKind::squashfs) {
    write_ext4(tree, 0, made.file);
    made.size = fs::file_size(made.file);
  } else if (is_file(file) && whole.data() == stored.data() && whole.size() % 512 == 0) {
    made.file = file;
  } else {
    const SparseFile copy(made.file);
    copy.write(0, whole);
    copy.finish(align_up(whole.size(), 4 * kKiB));
  }
  return made;
}

Tree OpenedImage::spare_modules() const {
  if (!record || !is_dir(directory / kModulesName)) return {};
  return read_directory(directory / kModulesName, read_host_file, keep_all, {}).tree;
}

void describe_format(const FinishedImage& image, Subject& subject) {
  subject.is_initrd = image.is_initrd();
  if (image.disk) subject.partition_table = image.disk->is_gpt ? "GPT" : "DOS";
  if (image.kind == ImageKind::ext4) {
    subject.filesystem = "ext4";
    subject.is_plain_ext2 = is_plain_ext2(image.bytes);
  }
  if (image.kind == ImageKind::squashfs) {
    subject.filesystem = "squashfs";
    subject.codecs = {squashfs_codec(image.bytes)};
  }
}

}  // namespace pack::verify
