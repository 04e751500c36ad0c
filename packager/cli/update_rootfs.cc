#include "assemble/output/update_rootfs.h"

#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string arch = environment("UNDERHILL_ARCH").value_or("");
  assemble::UpdateRootfsOptions options;

  const Parameters parameters{
      {"BIN", &options.program, "openvmm_hcl"},
      {"OUT", &options.output, "The image to write"},
      {"--arch", &arch, "x86_64 or aarch64; default $UNDERHILL_ARCH, else the host's", "ARCH"},
      {"--package-root", &options.package_root, "The kernel package", "DIR"},
      {"--kernel-modules", &options.kernel_modules, "Its modules; required", "DIR"},
      {"--kernel-metadata", &options.kernel_metadata, "Its kernel_build_metadata.json; required",
       "FILE"},
      {"--build_info", &options.build_info,
       "Default: the branch and revision of the current checkout", "FILE"},
      {"--rootfs-config", &options.rootfs_configs, "A gen_init_cpio list; repeatable", "FILE"},
      {"--add-dir", &options.directories, "A directory to lay over /; repeatable", "DIR"},
      {"--layer", &options.layers, "An initrd to lay over that; repeatable", "FILE"},
      {"--interactive", &options.layers, "Add the layer dbgrd.cpio.gz from $OPENVMM_DEPS_*"},
      {"--min-interactive", &options.layers, "Add the layer shell.cpio.gz from there"},
      {"--with-perf-tools", &options.with_perf_tools,
       "Add perf, trace, pack-record and the debuginfo index, as a list that names perf does"},
      {"--symbols", &options.symbols, "Write the symbol bundle there", "DIR"}};
};

// The script finds its defaults from its own place, and is run from the top of the checkout.
fs::path interactive_layers(Arch arch) {
  const std::string suffix = arch == Arch::x86_64 ? "_DEPS_X64" : "_DEPS_AARCH64";
  for (const char* project : {"OPENVMM", "HVLITE"}) {
    if (const auto directory = environment((project + suffix).c_str())) return *directory;
  }
  return fs::path(".packages/underhill-deps-private") / (arch == Arch::x86_64 ? "x64" : "aarch64");
}

int run_update_rootfs(const Arguments& arguments) {
  assemble::UpdateRootfsOptions options = arguments.options;
  options.arch = parse_arch_flag(arguments.arch).value_or(host_arch());
  if (options.arch == Arch::riscv64)
    fail("wrong-arch", "--arch: OpenHCL runs on x86_64 and aarch64");
  if (options.kernel_modules.empty() || options.kernel_metadata.empty()) {
    fail("usage", "--kernel-modules and --kernel-metadata are required");
  }
  if (options.package_root.empty()) options.package_root = ".packages/Microsoft.HCL.Kernel";
  if (options.rootfs_configs.empty()) options.rootfs_configs = {"openhcl/rootfs.config"};
  for (std::string& layer : options.layers) {
    if (layer == "--interactive") layer = interactive_layers(options.arch) / "dbgrd.cpio.gz";
    if (layer == "--min-interactive") layer = interactive_layers(options.arch) / "shell.cpio.gz";
  }
  const int status = console().add_checks(assemble::update_rootfs(options));
  if (status != kExitOk) note("nothing-written", "nothing was written");
  return status;
}

const Registration kUpdateRootfs(
    "update-rootfs", "Stand in for OpenHCL's update-rootfs.py",
    "pack update-rootfs openvmm_hcl initrd.gz --package-root pkg --kernel-modules pkg/modules "
    "\\\n"
    "    --kernel-metadata pkg/kernel_build_metadata.json --rootfs-config openhcl/rootfs.config",
    run_update_rootfs);

}  // namespace
}  // namespace pack::cli
