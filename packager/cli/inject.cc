#include "assemble/output/inject.h"

#include "cli/build_flags.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  assemble::InjectOptions wishes;
  bool without_debug_packages = false;
  ReadFlags read;
  BuildFlags flags;

  const Parameters parameters = read.after(flags.after(
      {{"IMAGE", &wishes.image, kImageHelp},
       {"-o,--output", &flags.output, "The build directory; default out/NAME-dev", "DIR"},
       {"--kernel", &wishes.kernel,
        "The kernel that will boot it: a file, a package or a tree; default the image's own",
        "SOURCE"},
       {"--kernel-config", &wishes.kernel_config, "That kernel's config", "FILE"},
       {"--search", &wishes.search, "A directory, tarball or package with debug files; repeatable",
        "SOURCE"},
       {"--no-debug-packages", &without_debug_packages,
        "Do not fetch the debug packages of what dpkg has installed"},
       {"--debug-mirror", &wishes.debug_packages.mirror,
        "The archive of -dbgsym packages, or `none`; default Debian's", "URL"},
       {"--debug-keyring", &wishes.debug_packages.keyring, "The key that signs that archive",
        "FILE"},
       {"--init", &wishes.init, "The init in the image; default /init or /sbin/init", "PATH"},
       {"--format", &flags.format, "cpio, tar, dir, ext4 or squashfs; default that of the image",
        "FORMAT"},
       {"--with-perf-tools", &flags.feature_flags, "Always so"},
       {"--lock-file", &flags.options.fetch.lock_file, "Pin what is downloaded in this file",
        "FILE"}}));
};

bool has_kernel_names(const assemble::Resolved& resolved) {
  const symbols::BundleItem* item =
      resolved.kernel ? resolved.bundle.find(resolved.kernel->build_id) : nullptr;
  return item != nullptr && !item->kallsyms.empty();
}

void print_names(const assemble::NameCount& count, const assemble::Resolved& resolved) {
  print("names: {} of {}, {} of {}, {}\n", count.named_programs,
        count_of(count.programs, "program"), count.named_libraries,
        count_of(count.libraries, "library", "libraries"),
        has_kernel_names(resolved) ? "and the kernel " + printable(resolved.kernel->release)
                                   : "and no kernel");
  if (!count.unnamed.empty()) {
    print(
        "only exported functions have names in {}\n"
        "  for the rest, pass --search with their debug files or packages, or set "
        "DEBUGINFOD_URLS\n",
        printable(join_some(count.unnamed, 3)));
  }
  if (!resolved.kernel || !resolved.kernel->image) {
    print(
        "no kernel is known, so nothing says that it can profile, and its frames get no names\n"
        "  pass --kernel, such as --kernel vmlinux or --kernel apt:linux-image-cloud-amd64\n");
  }
}

int run_inject(const Arguments& arguments) {
  const BuildFlags& flags = arguments.flags;
  flags.start();
  assemble::InjectOptions wishes = arguments.wishes;
  wishes.platform = arguments.read.platform;
  wishes.limits = arguments.read.limits();
  wishes.arch = parse_arch_flag(flags.arch);
  wishes.format = flags.chosen_format();
  wishes.compression = flags.chosen_compression();
  wishes.debug_packages.is_on = !arguments.without_debug_packages;
  assemble::Manifest manifest = assemble::injection_manifest(flags.features());
  flags.apply_to(manifest);
  assemble::BuildOptions options = flags.options;
  options.output = flags.output;
  const auto original = assemble::prepare_injection(wishes, manifest, options);
  flags.check_output(options.format);

  const assemble::BuildResult result = assemble::build(manifest, options);
  const assemble::NameCount count = assemble::count_names(result.resolved);
  const Json names = Json::object({{"programs", uint64_t{count.programs}},
                                   {"named_programs", uint64_t{count.named_programs}},
                                   {"libraries", uint64_t{count.libraries}},
                                   {"named_libraries", uint64_t{count.named_libraries}},
                                   {"kernel", has_kernel_names(result.resolved)},
                                   {"unnamed", count.unnamed}});
  const int status = show_build(result, options, Json::object({{"names", names}}));
  if (result.ok() && !console().wants_json) print_names(count, result.resolved);
  return status;
}

const Registration kInject("inject", "Add perf to a finished image, and write its symbol bundle",
                           "pack inject rootfs.ext4 --kernel vmlinux -o out/dev", run_inject);

}  // namespace
}  // namespace pack::cli
