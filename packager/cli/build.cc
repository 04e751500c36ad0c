#include "base/log.h"
#include "cli/build_flags.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string manifest;
  Strings definitions;
  BuildFlags flags;

  const Parameters parameters =
      flags.after({{"MANIFEST", &manifest,
                    "A file, or a shipped manifest: " + join(assemble::shipped_manifests(), ", ")},
                   {"-o,--output", &flags.output, "The build directory; default out/NAME", "DIR"},
                   {"--with-perf-tools", &flags.feature_flags,
                    "Add a static perf, trace, pack-record and the debuginfo index"},
                   {"--without-perf-tools", &flags.options.without_perf,
                    "Fail if a profiler would ship, or the guest would be open to its host"},
                   {"--release-cfg", &flags.feature_flags,
                    "The `release-cfg` feature: in OpenHCL's recipes, the -release.json manifest"},
                   {"-D,--define", &definitions, "Set a variable; repeatable", "NAME=VALUE"},
                   {"--format", &flags.format,
                    "cpio (default), or a root filesystem: tar, dir, ext4 or squashfs", "FORMAT"},
                   {"--lock-file", &flags.options.fetch.lock_file,
                    "Default: beside the manifest, named NAME.lock", "FILE"}});
};

int run_build(const Arguments& arguments) {
  const BuildFlags& flags = arguments.flags;
  flags.start();
  assemble::Manifest manifest = assemble::load_manifest(arguments.manifest, flags.features(),
                                                        parse_definitions(arguments.definitions));
  flags.apply_to(manifest);
  assemble::BuildOptions options = flags.options;
  if (options.without_perf && manifest.with_perf_tools()) {
    fail("usage",
         "--with-perf-tools and --without-perf-tools contradict each other\n  pass one of them");
  }
  options.output = flags.output.empty() ? fs::path("out") / manifest.name : fs::path(flags.output);
  options.format = flags.chosen_format().value_or(assemble::OutputFormat::cpio);
  flags.check_output(options.format);
  if (manifest.with_perf_tools() && !manifest.kernel) {
    note("no-kernel",
         "the manifest names no kernel, so nothing says that it can profile, and its frames get no "
         "names\n  add `kernel: {{from: SOURCE}}`");
  }
  return show_build(assemble::build(manifest, options), options);
}

const Registration kBuild(
    "build", "Resolve a manifest; write the image, the symbol bundle and the IGVM inputs",
    "pack build demo --with-perf-tools -o out/demo", run_build);

}  // namespace
}  // namespace pack::cli
