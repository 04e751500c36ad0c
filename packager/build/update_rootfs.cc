#include "build/update_rootfs.h"

#include "archive/writer.h"
#include "build/demands.h"
#include "build/session.h"

namespace pack {
namespace {

void add_contents(Manifest& manifest, Content::Kind kind, const Strings& paths,
                  const std::string& flag) {
  for (const std::string& path : paths) {
    Content& content = manifest.contents.emplace_back();
    content.kind = kind;
    content.from = Source::parse_argument(path, flag);
    content.origin = {flag + " " + path};
  }
}

Manifest manifest_for(const UpdateRootfsOptions& options) {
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
                    options.with_perf_tools ? Strings{"perf-tools"} : Strings(), definitions);
  manifest.arch = options.arch;
  manifest.stands_in_for_script = true;
  add_contents(manifest, Content::Kind::rootfs_config, options.rootfs_configs, "--rootfs-config");
  add_contents(manifest, Content::Kind::overlay, options.directories, "--add-dir");
  add_contents(manifest, Content::Kind::layer, options.layers, "--layer");
  // The script never looks at the kernel, and its package may hold modules alone.
  const bool has_kernel = is_file(fs::path(options.package_root) /
                                  (options.arch == Arch::x86_64 ? "vmlinux" : "Image"));
  const bool has_config = is_file(fs::path(options.package_root) / "kernel_config");
  if ((options.with_perf_tools || !options.symbols.empty()) && (has_kernel || has_config)) {
    KernelSpec& kernel = manifest.kernel.emplace();
    kernel.from = Source::parse_argument(options.package_root, "--package-root");
    if (has_config) {
      kernel.config =
          Source::parse_argument(options.package_root + "/kernel_config", "--package-root");
    }
  }
  return manifest;
}

}  // namespace

std::vector<CheckResult> update_rootfs(const UpdateRootfsOptions& options) {
  const Manifest manifest = manifest_for(options);
  Session session(manifest, {});
  const Resolved resolved = resolve(manifest, session.sources());
  Subject subject = subject_for(manifest, resolved, Codec::gzip);
  if (!resolved.perf_source.empty()) subject.perf = PerfExpectation::present;
  std::vector<CheckResult> checks = run_checks(subject);
  if (!all_passed(checks)) return checks;

  Spool image;
  write_initrd(resolved.tree, manifest.compression, source_date_epoch(),
               [&](std::string_view piece) { image.append(piece); });
  if (!options.symbols.empty()) resolved.bundle.write(options.symbols);
  session.context().inputs.require_unchanged();
  replace_file(options.output, image.finish().view());
  return checks;
}

}  // namespace pack
