#include "assemble/output/inject.h"

#include "base/log.h"
#include "formats/archive/file_kind.h"
#include "formats/disk/squashfs.h"
#include "formats/elf/tree_files.h"
#include "formats/image/hard_links.h"

namespace pack::assemble {
namespace {

// The kernel may have no other decompressor than those that the image needs already.
Codec codec_like(const Original& original) {
  const FinishedImage& image = original.image;
  Codec codec = Codec::gzip;
  if (image.kind == ImageKind::squashfs) return squashfs_codec(image.bytes);
  if (image.kind == ImageKind::archive && is_tar(image.bytes.view()) &&
      !is_deb(image.stored.view())) {
    codec = is_tar(image.stored.view()) ? Codec::none
                                        : detect_codec(image.stored.view()).value_or(codec);
    return codec <= Codec::lz4 ? codec : Codec::gzip;
  }
  if (image.is_initrd()) codec = Codec::none;
  for (const Segment& segment : original.contents.segments) {
    if (segment.codec != Codec::none && segment.codec <= Codec::lz4) codec = segment.codec;
  }
  return codec;
}

// `out/rootfs.ext4.gz` and `rootfs:v1` are both "rootfs".
std::string short_name(const std::string& image) {
  const fs::path path = fs::absolute(split_image_name(image).first).lexically_normal();
  const std::string name = (path / "").parent_path().filename();
  return name.empty() ? "root" : name.substr(0, name.find('.', 1));
}

void require_whole(const Original& original) {
  for (const UnpackProblem& problem : original.contents.problems) {
    if (problem.kind == UnpackProblem::Kind::stops) {
      fail("unpack",
           "{} does not unpack whole, so the kernel would never get to what is added: {}\n  {}",
           original.image.name, problem.cause, problem.cure);
    }
    if (problem.kind != UnpackProblem::Kind::ignores) {
      warn_at({original.image.name}, "entry-skipped", "{}\n  {}", problem.cause, problem.cure);
    }
  }
}

void require_outside(const fs::path& output, const fs::path& image) {
  if (!is_dir(image)) return;
  const fs::path inside =
      fs::weakly_canonical(fs::absolute(output)).lexically_relative(fs::canonical(image));
  if (*inside.begin() == "..") return;
  fail("output-is-input",
       "{} lies in {}, which is never written to\n  name another directory with -o",
       output.native(), image.native());
}

void say_what_is_lost(const Original& original) {
  const verify::OpenedImage& image = original.image;
  if (image.has_verity && original.keeps_disk) {
    fail("verity",
         "{} is protected by dm-verity, so the guest would refuse every block that is added\n"
         "  pass --format {} for the filesystem alone; boot that without verity, or run "
         "`veritysetup format` on it and use the new root hash",
         image.name, kFormatNames.at(static_cast<size_t>(format_like(image))));
  }
  if (image.has_verity) {
    note("not-signed", "the output has no hash tree for dm-verity: `veritysetup format` makes one");
  }
  if (image.unified) {
    note("not-signed",
         "a UKI's signature cannot survive, so the output is an initrd\n  it lies beside the UKI's "
         "`kernel` and `cmdline`; `ukify build` joins the three again");
  }
  if (image.igvm) {
    note("not-signed",
         "an IGVM file's measurement cannot survive, so the output is an initrd\n  give it to "
         "igvmfilegen in place of the old one");
  }
  for (const ArchivedFile& file : original.contents.hidden) {
    if (file.name != kAfterTheEnd) continue;
    warn("left-out",
         "{} has {} after its end, which are left out\n  if that is a signature or a hash "
         "tree, make it again; join two tarballs with `tar -A`",
         image.name, human_size(file.data.size()));
  }
}

// Any directory or tarball opens, also one that only holds an image.
void warn_unless_like_root(const FinishedImage& image, const Tree& tree) {
  const Strings names = tree.list("/");
  const auto is_usual = [](const std::string& name) {
    return has({"bin", "etc", "lib", "sbin", "usr"}, name);
  };
  if (std::ranges::any_of(names, is_usual)) return;
  warn("not-a-root",
       "{} does not look like a root filesystem: it has no init, and only {} at its top\n  if the "
       "image is in there, unpack it and name that; from skopeo, copy to `oci:`",
       image.name, names.empty() ? "nothing" : join_some(names, 3));
}

// A build directory has its kernel and its symbols beside the image.
void inherit_from_build(const verify::OpenedImage& image, Manifest& manifest,
                        fetch::KernelSpec& kernel) {
  const auto beside = [&](const char* name) {
    return Source::parse_argument(image.directory / name, "");
  };
  if (image.record->has_kernel && !kernel.from) {
    kernel.image = beside(verify::kKernelName);
    if (image.record->has_kernel_config && !kernel.config)
      kernel.config = beside(verify::kKernelConfigName);
    if (is_dir(image.directory / verify::kModulesName)) kernel.module_tree = beside("");
  }
  if (is_dir(image.directory / verify::kBundleName)) {
    manifest.symbol_search.push_back(beside(verify::kBundleName));
  }
  for (const std::string& id : image.record->allowed_failures) {
    if (id != "init") manifest.allowed_failures.push_back({id, {}});
  }
}

}  // namespace

Manifest injection_manifest(const Strings& features) {
  Strings all = features;
  add_once(all, "perf-tools");
  return load_manifest("pack:manifests/builtin/inject.yaml", all);
}

std::unique_ptr<Original> prepare_injection(const InjectOptions& wishes, Manifest& manifest,
                                            BuildOptions& options) {
  auto original = std::make_unique<Original>();
  const verify::OpenedImage& image = original->image = verify::OpenedImage::open(
      wishes.image, wishes.platform, wishes.arch.value_or(host_arch()),
      [&inputs = original->inputs](const fs::path& path) { return inputs.read(path); });
  manifest.name = short_name(wishes.image) + "-dev";
  if (options.output.empty()) options.output = fs::path("out") / manifest.name;
  require_outside(options.output, split_image_name(wishes.image).first);
  original->contents = image.read(keep_all, wishes.limits);
  original->debug_packages = wishes.debug_packages;
  original->keeps_disk = !wishes.format;
  original->keeps_codec = !wishes.compression;
  require_whole(*original);
  say_what_is_lost(*original);

  const Tree& tree = original->contents.tree;
  options.format = wishes.format.value_or(format_like(image));
  options.original = original.get();
  const bool keeps_format = options.format == format_like(image);
  manifest.compression =
      wishes.compression.value_or(Compression{keeps_format ? codec_like(*original) : Codec::gzip});
  manifest.arch = wishes.arch.value_or(
      image.igvm ? image.igvm->arch()
                 : commonest_arch(open_elf_files(tree, true)).value_or(host_arch()));
  // Whatever the image lacks to boot by itself, it did not lose by being given perf.
  const std::string init = image.init(tree);
  if (!wishes.init.empty()) {
    manifest.init = {ImagePath(wishes.init).str(), {"--init"}};
  } else if (tree.walk(init, false).found()) {
    manifest.init = {init, {}};
    manifest.allowed_failures.push_back({"init", {}});
  } else {
    warn_unless_like_root(image, tree);
  }

  fetch::KernelSpec kernel;
  if (!wishes.kernel.empty()) kernel.from = Source::parse_argument(wishes.kernel, "--kernel");
  if (!wishes.kernel_config.empty()) {
    kernel.config = Source::parse_argument(wishes.kernel_config, "--kernel-config");
  }
  for (const std::string& place : wishes.search) {
    manifest.symbol_search.push_back(Source::parse_argument(place, "--search"));
  }
  if (image.record) inherit_from_build(image, manifest, kernel);
  if (kernel.from || kernel.image || kernel.config) manifest.kernel = kernel;
  return original;
}

NameCount count_names(const Resolved& resolved) {
  NameCount count;
  SeenFiles seen;
  Strings libraries;
  for (const auto& [path, file] : open_elf_files(resolved.tree)) {
    const Entry& entry = *resolved.tree.find(path);
    if (!entry.is_original || !file.is_loadable() || file.is_truncated() ||
        resolved.tool_files.contains(path) || is_firmware_or_debug_data(path) ||
        !seen.is_new(entry)) {
      continue;
    }
    const symbols::BundleItem* item = resolved.bundle.find(symbols::bundle_key(file));
    // Go's own table names the functions of a stripped program.
    const bool is_named = (item != nullptr && item->holds >= symbols::Holds::names) ||
                          file.section(".gopclntab") != nullptr;
    // The C library can be run too.
    const bool is_program = file.is_program() && file.linkage().soname.empty();
    ++(is_program ? count.programs : count.libraries);
    if (is_named) ++(is_program ? count.named_programs : count.named_libraries);
    if (!is_named) (is_program ? count.unnamed : libraries).push_back(path.str());
  }
  count.unnamed.insert(count.unnamed.end(), libraries.begin(), libraries.end());
  return count;
}

}  // namespace pack::assemble
