#include "assemble/output/build.h"

#include <csignal>

#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string manifest;
  std::string output;
  Strings features;
  // Those that stand for a feature: --with-NAME or --NAME.
  Strings feature_flags;
  Strings resources;
  Strings tools;
  Strings definitions;
  std::string arch;
  std::string compression;
  std::string format = "cpio";
  std::string jobs;
  assemble::BuildOptions options;

  const Parameters parameters{
      {"MANIFEST", &manifest,
       "A file, or a shipped manifest: " + join(assemble::shipped_manifests(), ", ")},
      {"-o,--output", &output, "The build directory; default out/NAME", "DIR"},
      {"--with", &features, "Switch on a feature of the manifest; repeatable", "NAME"},
      {"--with-perf-tools", &feature_flags,
       "Add a static perf, trace, pack-record and the debuginfo index"},
      {"--without-perf-tools", &options.without_perf,
       "Fail if a profiler would ship, or the guest would be open to its host"},
      {"--with-debuginfo", &feature_flags,
       "Keep DWARF in the guest, and take the kernel's into the bundle"},
      {"--release", &feature_flags,
       "The codec's strongest level, and the manifest's `release` feature"},
      {"--release-cfg", &feature_flags,
       "The `release-cfg` feature: in OpenHCL's recipes, the -release.json manifest"},
      {"--tool", &tools, "Add a tool from the catalogue, or say where it comes from; repeatable",
       "NAME[=SOURCE]"},
      {"-D,--define", &definitions, "Set a variable; repeatable", "NAME=VALUE"},
      {"--override-manifest", &options.igvm.override_manifest, "Use this igvmfilegen manifest",
       "FILE"},
      {"--resource", &resources, "Set an igvmfilegen resource; repeatable", "NAME=PATH"},
      {"--confidential-debug", &options.igvm.confidential_debug,
       "Open an isolated OpenHCL guest to diagnostics from its host"},
      {"--igvm", &options.igvm.run_igvmfilegen,
       "Run igvmfilegen, and verify the file that it writes"},
      {"--arch", &arch, "x86_64, aarch64 or riscv64", "ARCH"},
      {"--compression", &compression, "gzip, zstd, xz, lz4 or none", "NAME[:LEVEL]"},
      {"--format", &format, "cpio (default), or a root filesystem: tar or dir", "FORMAT"},
      {"-j,--jobs", &jobs, "How many cores to use; default all", "N"},
      {"--depfile", &options.depfile, "Write the inputs as a Make rule", "FILE"},
      {"--depfile-target", &options.depfile_target, "That rule's target; default the image",
       "FILE"},
      {"--no-cache", &options.fetch.no_cache, "Neither read nor write the cache"},
      {"--offline", &options.fetch.offline, "Never touch the network"},
      {"--lock-file", &options.fetch.lock_file, "Default: beside the manifest, named NAME.lock",
       "FILE"},
      {"--locked", &options.fetch.locked, "Use exactly what the lock file pins, or fail"},
      {"--dry-run", &options.dry_run, "Print what would go in and why; write nothing"},
      json_flag()};
};

assemble::Manifest manifest_with_flags(const Arguments& arguments) {
  Strings features = arguments.features;
  for (const std::string& flag : arguments.feature_flags) {
    features.push_back(replace_all(flag, "with-", "").substr(2));
  }
  assemble::Manifest manifest = assemble::load_manifest(arguments.manifest, features,
                                                        parse_definitions(arguments.definitions));
  manifest.arch = parse_arch_flag(arguments.arch).value_or(manifest.arch);
  if (!arguments.compression.empty()) {
    manifest.compression =
        blame({"--compression"}, [&] { return Compression::parse(arguments.compression); });
  }
  for (const std::string& text : arguments.resources) {
    const auto [name, path] = split_assignment(text, "--resource");
    manifest.igvm.resources[name] = {path, {"--resource " + name}};
  }
  for (const std::string& text : arguments.tools) {
    const std::string name = text.substr(0, text.find('='));
    const Origin origin{"--tool " + name};
    const std::string source = name == text ? "" : text.substr(name.size() + 1);
    if (name == text) {
      manifest.tools.try_emplace(name, assemble::ToolSpec{std::nullopt, origin});
    } else {
      manifest.tools[name] = {
          source == "auto" ? std::nullopt
                           : std::optional(fetch::Source::parse_argument(source, origin.file)),
          origin};
    }
  }
  return manifest;
}

void print_plan(const Tree& tree) {
  for (const auto& [path, entry] : tree) {
    std::string why = entry.origin.str();
    if (!entry.reason.empty()) why += ", " + entry.reason;
    for (const Origin& earlier : entry.replaced) why += ", replaces " + earlier.str();
    print("{:<7} {} {:>10}  {}{}  ({})\n", to_string(entry.type), entry.octal_mode(),
          entry.is_file() ? human_size(entry.size()) : "", printable(path.str()),
          entry.is_symlink() ? " -> " + printable(entry.target) : "", printable(why));
  }
}

Json summary_json(const assemble::BuildResult& result, const assemble::BuildOptions& options) {
  Json json = verify::checks_to_json(result.checks, result.ok());
  if (result.ok() && !options.dry_run) {
    json.set("image", (options.output / result.record.image_file).native());
  }
  if (!options.dry_run) return json;
  Json entries = Json::array();
  for (const auto& [path, entry] : result.resolved.tree) {
    Json item = verify::entry_to_json(path, entry);
    item.set("origin", entry.origin.str());
    if (!entry.reason.empty()) item.set("reason", entry.reason);
    entries.push(item);
  }
  json.set("entries", entries);
  return json;
}

int run_build(const Arguments& arguments) {
  // A reader of the log that goes away must not end the build. SIG_IGN would pass on to children.
  std::signal(SIGPIPE, [](int /*signal*/) {});
  apply_jobs(arguments.jobs);
  const assemble::Manifest manifest = manifest_with_flags(arguments);
  assemble::BuildOptions options = arguments.options;
  if (options.without_perf && manifest.with_perf_tools()) {
    fail("usage",
         "--with-perf-tools and --without-perf-tools contradict each other\n  pass one of them");
  }
  options.output =
      arguments.output.empty() ? fs::path("out") / manifest.name : fs::path(arguments.output);
  options.format = static_cast<assemble::OutputFormat>(
      index_among(assemble::kFormatNames, arguments.format, "--format"));
  if (options.format != assemble::OutputFormat::cpio && options.igvm.run_igvmfilegen) {
    fail("usage", "--igvm needs an initrd, not --format {}", arguments.format);
  }

  const assemble::BuildResult result = assemble::build(manifest, options);
  const int status = console().add_checks(result.checks);
  const Tree& tree = result.resolved.tree;
  if (console().wants_json) {
    console().set_result(summary_json(result, options));
  } else if (options.dry_run) {
    print_plan(tree);
  } else if (result.ok()) {
    print(
        "{}: {}{}, {} unpacked\n", printable((options.output / result.record.image_file).native()),
        options.format == assemble::OutputFormat::dir ? ""
                                                      : human_size(result.record.image_size) + ", ",
        count_of(tree.size(), "entry", "entries"), human_size(tree.file_bytes()));
  }
  if (!result.ok() && !options.dry_run) note("nothing-written", "nothing was written");
  return status;
}

const Registration kBuild(
    "build", "Resolve a manifest; write the image, the symbol bundle and the IGVM inputs",
    "pack build demo --with-perf-tools -o out/demo", run_build);

}  // namespace
}  // namespace pack::cli
