#include "formats/disk/container.h"

#include <set>

#include "base/hash.h"
#include "base/json.h"
#include "base/parallel.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/tarball.h"
#include "formats/disk/collector.h"
#include "formats/image/layering.h"

// This follows image-layout.md and layer.md of the OCI Image Format Specification.

namespace pack::inline formats {
namespace {

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";
constexpr int kDeepestIndex = 4;
constexpr size_t kMostImages = 1024;

class Finder {
 public:
  Finder(const LayoutFiles& files, const std::string& name) : files_(files), name_(name) {}

  std::vector<ContainerImage> find() && {
    if (files_("oci-layout")) {
      for (const Json& listed : document("index.json")["manifests"].items()) {
        Strings tags;
        for (const char* key : {"org.opencontainers.image.ref.name", "io.containerd.image.name"}) {
          if (!listed["annotations"][key].is_null())
            tags.push_back(listed["annotations"][key].text());
        }
        follow(listed, tags, 0);
      }
    } else {
      for (const Json& listed : document("manifest.json").items()) add_saved(listed);
    }
    if (!images_.empty()) return std::move(images_);
    fail("unsupported-image",
         "{} holds no whole image for Linux\n  copy it again with `skopeo copy`", name_);
  }

 private:
  Json document(const std::string& path, const std::string& hash = "") const {
    const std::optional<Bytes> text = files_(path);
    if (!text) fail_damaged(name_, "it has no " + path);
    if (!hash.empty() && sha256(*text) != hash) fail_damaged(name_, path + " has the wrong hash");
    return Json::parse(text->view(), fmt::format("{} in {}", path, name_));
  }

  ContainerImage::Layer blob_of(const Json& descriptor) const {
    const std::string digest = descriptor["digest"].text();
    const std::vector<std::string_view> parts = split(digest, ':');
    if (parts.size() != 2 || !has({"sha256", "sha512"}, parts[0]) || !is_hex(parts[1])) {
      fail_damaged(name_, fmt::format("`{}` is not a digest", digest));
    }
    return {fmt::format("blobs/{}/{}", parts[0], parts[1]),
            {},
            std::string(parts[0] == "sha256" ? parts[1] : "")};
  }

  void follow(const Json& descriptor, const Strings& tags, int depth) {
    const ContainerImage::Layer blob = blob_of(descriptor);
    if (depth > kDeepestIndex || ++followed_ > kMostImages)
      fail_damaged(name_, "its indexes do not end");
    // An index lists every platform, also if only one was copied.
    if (depth > 0 && !files_(blob.file)) return;
    const Json manifest = document(blob.file, blob.sha256);
    for (const Json& listed : manifest["manifests"].items()) follow(listed, tags, depth + 1);
    if (manifest["config"].is_null() ||
        !contains(manifest["config"]["mediaType"].text(), ".image.")) {
      return;
    }
    std::vector<ContainerImage::Layer> layers;
    for (const Json& layer : manifest["layers"].items()) layers.push_back(blob_of(layer));
    const ContainerImage::Layer config = blob_of(manifest["config"]);
    if (depth > 0 && !files_(config.file)) return;
    add(document(config.file, config.sha256), tags, std::move(layers));
  }

  void add_saved(const Json& listed) {
    const Json config = document(listed["Config"].text());
    const Strings hashes = config["rootfs"]["diff_ids"].texts();
    std::vector<ContainerImage::Layer> layers;
    for (const std::string& file : listed["Layers"].texts()) {
      // Those are of the layers as they are unpacked, which is how Docker saves them.
      const bool is_plain = layers.size() < hashes.size() && file.ends_with(".tar") &&
                            hashes[layers.size()].starts_with("sha256:");
      layers.push_back({file, {}, is_plain ? hashes[layers.size()].substr(7) : ""});
    }
    add(config, listed["RepoTags"].texts(), std::move(layers));
  }

  void add(const Json& config, const Strings& tags, std::vector<ContainerImage::Layer> layers) {
    if (config["os"].text() != "linux") return;
    const std::string machine = config["architecture"].text();
    ContainerImage image{tags, "linux/" + machine, std::nullopt, std::move(layers)};
    if (!config["variant"].is_null()) image.platform += "/" + config["variant"].text();
    for (const Arch arch : {Arch::x86_64, Arch::aarch64, Arch::riscv64}) {
      if (names_of(arch).debian == machine) image.arch = arch;
    }
    for (ContainerImage::Layer& layer : image.layers) {
      const std::optional<Bytes> data = files_(layer.file);
      if (!data) image.missing = layer.file;
      layer.data = data.value_or(Bytes());
    }
    // One image often has several tags.
    for (ContainerImage& known : images_) {
      if (known.platform != image.platform ||
          !std::ranges::equal(known.layers, image.layers, {}, &ContainerImage::Layer::file,
                              &ContainerImage::Layer::file)) {
        continue;
      }
      for (const std::string& tag : tags) add_once(known.tags, tag);
      return;
    }
    images_.push_back(std::move(image));
  }

  const LayoutFiles& files_;
  const std::string& name_;
  std::vector<ContainerImage> images_;
  size_t followed_ = 0;
};

// A whiteout is for the layers below, wherever it comes in its own: so it spares what is `own`.
void white_out(Tree& tree, const ImagePath& whiteout, const std::set<ImagePath>& own) {
  const Walk folder = tree.walk(whiteout.parent().str());
  const std::string name = whiteout.name().substr(kWhiteout.size());
  if (!folder.found(EntryType::dir) || has({"", ".", ".."}, name)) return;
  const ImagePath top = whiteout.name() == kOpaque ? folder.path : folder.path / name;
  std::vector<ImagePath> doomed;
  if (top != folder.path) doomed.push_back(top);
  for (auto [it, last] = tree.below(top); it != last; ++it) doomed.push_back(it->first);
  for (const ImagePath& path : doomed) {
    if (!own.contains(path)) tree.erase(path);
  }
}

// Unlike in layering, anything but a directory over a directory simply takes the place.
ImagePath put(Tree& tree, const ImagePath& path, Entry entry) {
  const ImagePath place = ensure_directory(tree, path.parent().str(), {}) / path.name();
  const Entry* old = tree.find(place);
  if (old != nullptr && !(old->is_dir() && entry.is_dir())) tree.erase(place);
  return lay(tree, place, std::move(entry));
}

// `umoci insert` ends a layer with the last byte of its last file, and Go's reader takes that.
Bytes with_whole_blocks(const Bytes& plain, const std::string& name) {
  constexpr size_t kBlock = 512;
  if (plain.size() % kBlock == 0) return plain;
  Spool spool;
  plain.stream([&](std::string_view piece) { spool.append(piece); });
  spool.pad_to(align_up(plain.size(), kBlock));
  const Bytes padded = spool.finish();
  bool ends_with_file = false;
  for_each_member(padded, name, [&](const ArchiveMember& member) {
    const Bytes& data = member.entry.data;
    ends_with_file = !data.empty() && data.data() + data.size() == padded.data() + plain.size();
    return true;
  });
  return ends_with_file ? padded : plain;
}

}  // namespace

Initrd ContainerImage::read(const std::string& name, const ReadLimits& limits) const {
  if (!missing.empty()) fail_damaged(name, "it has no " + missing);
  std::vector<Bytes> plain(layers.size());
  parallel_for(layers.size(), [&](size_t i) {
    const Layer& layer = layers[i];
    if (!layer.sha256.empty() && sha256(layer.data) != layer.sha256) {
      fail_damaged(name, layer.file + " has the wrong hash");
    }
    if (layer.data.empty()) return;
    const std::string shown = fmt::format("{} in {}", layer.file, name);
    plain[i] = with_whole_blocks(unwrap_archive(layer.data, shown), shown);
  });
  Initrd merged;
  std::vector<ArchivedFile> files;
  std::erase_if(plain, std::mem_fn(&Bytes::empty));
  for (const Bytes& layer : plain) {
    std::set<ImagePath> own;
    for_each_member(layer, name, [&](ArchiveMember member) {
      const ImagePath path = member.path;
      if (!member.entry.data.empty()) files.push_back({path.str(), member.entry.data});
      if (merged.tree.size() >= limits.entries) fail_too_many_entries(name, limits);
      if (path.is_root()) {
        if (member.entry.is_dir()) merged.tree.set_top(member.entry);
      } else if (path.name().starts_with(kWhiteout)) {
        white_out(merged.tree, path, own);
      } else {
        ImagePath place =
            put(merged.tree, path, resolve_hard_link(merged.tree, std::move(member), name));
        while (!place.is_root() && own.insert(place).second) place = place.parent();
      }
      return true;
    });
  }
  merged.hidden = files_not_in(merged.tree, std::move(files));
  for (const Bytes& layer : plain) add_what_follows_tarball(layer, name, merged.hidden);
  return merged;
}

void add_what_follows_tarball(const Bytes& plain, const std::string& name,
                              std::vector<ArchivedFile>& hidden) {
  if (!is_tar(plain.view())) return;
  const uint64_t end = for_each_member(plain, name, [](const ArchiveMember&) { return true; });
  const Bytes rest = plain.slice(plain.view().find_first_not_of('\0', end));
  if (!rest.empty()) hidden.push_back({kAfterTheEnd, rest});
}

bool may_start_layout(const ImagePath& member) {
  const std::string top(split(member.str(), '/').at(1));
  return has({"blobs", "index.json", "oci-layout", "manifest.json", "repositories"}, top) ||
         (top.size() >= 64 && is_hex(top.substr(0, 64))) || top.starts_with("sha256:");
}

bool is_container_layout(const LayoutFiles& files) {
  if (files("oci-layout")) return true;
  const std::optional<Bytes> list = files("manifest.json");
  return list && list->view().starts_with('[') && contains(list->view(), "\"Layers\"");
}

std::vector<ContainerImage> find_container_images(const LayoutFiles& files,
                                                  const std::string& name) {
  return Finder(files, name).find();
}

void apply_whiteouts(Tree& tree, const ImagePath& directory, Tree& layer) {
  std::vector<ImagePath> whiteouts;
  for (const auto& [path, entry] : layer) {
    if (path.name().starts_with(kWhiteout)) whiteouts.push_back(path);
  }
  for (const ImagePath& path : whiteouts) {
    white_out(tree, directory / path.str(), {});
    layer.erase(path);
  }
}

}  // namespace pack::inline formats
