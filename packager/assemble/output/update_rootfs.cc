#include "assemble/output/update_rootfs.h"

#include "assemble/output/demands.h"
#include "assemble/output/session.h"
#include "base/log.h"
#include "base/output.h"
#include "formats/archive/writer.h"
#include "symbols/bundle/store.h"

namespace pack::assemble {
namespace {

void add_contents(Manifest& manifest, Content::Kind kind, const Strings& paths,
                  const std::string& flag) {
  for (const std::string& path : paths) {
    Content& content = manifest.contents.emplace_back();
    content.kind = kind;
    content.merge = Content::Merge::kernel;
    content.from = Source::parse_argument(path, flag);
    content.origin = {flag + " " + path};
  }
}

const char* kernel_file_name(Arch arch) {
  return arch == Arch::x86_64 ? "vmlinux" : "Image";
}

// The script never looks at the kernel, and its package may hold modules alone.
std::optional<fetch::KernelSpec> kernel_in_package(const UpdateRootfsOptions& options) {
  const auto part = [&](const char* name) -> std::optional<Source> {
    const fs::path path = fs::path(options.package_root) / name;
    if (!is_file(path)) return std::nullopt;
    return Source::parse_argument(path, "--package-root");
  };
  fetch::KernelSpec kernel;
  kernel.image = part(kernel_file_name(options.arch));
  kernel.config = part("kernel_config");
  if (!kernel.image && !kernel.config) return std::nullopt;
  kernel.from = Source::parse_argument(options.package_root, "--package-root");
  return kernel;
}

// Where no symbols are wanted, the kernel only says what the modules must fit. So its names are
// not read, and a part that cannot be read is no reason to refuse what the script takes.
Kernel kernel_to_compare_with(const fetch::KernelSpec& spec, fetch::Sources& sources) {
  Kernel kernel;
  const auto read = [&](const std::optional<Source>& source, const auto& take) {
    try {
      if (source) take(sources.raw(*source), source->str());
    } catch (const Error& error) {
      warn("kernel-unread", "the image is not checked against this part of the kernel package: {}",
           error.what());
    }
  };
  read(spec.image, [&](const Bytes& file, const std::string& name) {
    kernel.release = KernelImage::read(file, name).release;
  });
  read(spec.config, [&](const Bytes& file, const std::string& name) {
    kernel.config = KernelConfig::parse(file, name);
  });
  return kernel;
}

Manifest manifest_for(const UpdateRootfsOptions& options, bool with_perf_tools) {
  const auto absolute = [](const std::string& path) { return fs::absolute(path).native(); };
  const Definitions definitions{
      {"OPENHCL_OPENVMM_PATH", absolute(options.program)},
      {"OPENHCL_KERNEL_PATH", absolute(options.package_root)},
      {"OPENHCL_MODULES_PATH", absolute(options.kernel_modules)},
      {"OPENHCL_KERNEL_METADATA", absolute(options.kernel_metadata)},
      {"OPENHCL_BUILD_INFO",
       options.build_info.empty() ? "git-info:." : absolute(options.build_info)},
      {"OPENHCL_KERNEL_ARCH", options.arch == Arch::x86_64 ? "x64" : "arm64"},
  };
  Manifest manifest =
      load_manifest("pack:manifests/openhcl/update-rootfs.yaml",
                    with_perf_tools ? Strings{"perf-tools"} : Strings(), definitions);
  manifest.arch = options.arch;
  manifest.stands_in_for_script = true;
  add_contents(manifest, Content::Kind::rootfs_config, options.rootfs_configs, "--rootfs-config");
  add_contents(manifest, Content::Kind::overlay, options.directories, "--add-dir");
  add_contents(manifest, Content::Kind::layer, options.layers, "--layer");
  manifest.needs_symbols = with_perf_tools || !options.symbols.empty();
  if (manifest.needs_symbols) manifest.kernel = kernel_in_package(options);
  return manifest;
}

}  // namespace

std::vector<verify::CheckResult> update_rootfs(const UpdateRootfsOptions& options) {
  Manifest manifest = manifest_for(options, options.with_perf_tools);
  Session session(manifest, {});
  // Adding such a list is how flowey's --with-perf-tools reaches the script.
  if (!options.with_perf_tools && a_rootfs_list_names_perf(manifest, session.sources())) {
    manifest = manifest_for(options, true);
  }
  if (manifest.needs_symbols && !(manifest.kernel && manifest.kernel->image)) {
    warn("no-kernel",
         "{} has no {}, so the kernel gets no names, and nothing is checked against it\n  give the "
         "kernel that name there, or add it later with `pack symbols add`",
         options.package_root, kernel_file_name(options.arch));
  }
  Resolved resolved = resolve(manifest, session.sources());
  if (const auto kernel = manifest.needs_symbols ? std::nullopt : kernel_in_package(options)) {
    resolved.kernel = kernel_to_compare_with(*kernel, session.sources());
  }
  verify::Subject subject = subject_for(manifest, resolved, Codec::gzip);
  if (!manifest.needs_symbols) subject.bundle = nullptr;
  std::vector<verify::CheckResult> checks = verify::run_checks(subject);
  if (!verify::all_passed(checks)) return checks;

  const fetch::Inputs& inputs = session.context().inputs;
  const Output output(options.output, inputs.paths());
  output.only_over("initrd", starts_like_initrd).write([&](const Sink& sink) {
    write_initrd(resolved.tree, manifest.compression, source_date_epoch(), sink);
    if (!options.symbols.empty())
      symbols::store(options.symbols, resolved.bundle.sound_items(), source_date_epoch());
    inputs.require_unchanged();
  });
  return checks;
}

}  // namespace pack::assemble
