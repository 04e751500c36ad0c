#include "cli/build_flags.h"

#include <csignal>

#include "cli/console.h"

namespace pack::cli {
namespace {

void print_plan(const Tree& tree) {
  for (const auto& [path, entry] : tree) {
    if (entry.is_original) continue;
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
    if (entry.is_original) continue;
    Json item = verify::entry_to_json(path, entry);
    item.set("origin", entry.origin.str());
    if (!entry.reason.empty()) item.set("reason", entry.reason);
    entries.push(item);
  }
  json.set("entries", entries);
  return json;
}

}  // namespace

Parameters BuildFlags::after(const Parameters& own) {
  return joined(
      own,
      {{"--with", &named_features, "Switch on a feature, such as debian-packages; repeatable",
        "NAME"},
       {"--with-debuginfo", &feature_flags,
        "Keep DWARF in the guest, and take the kernel's into the bundle"},
       {"--release", &feature_flags,
        "The codec's strongest level, and the manifest's `release` feature"},
       {"--tool", &tools, "Add a tool from the catalogue, or say where it comes from; repeatable",
        "NAME[=SOURCE]"},
       {"--allow", &allowed,
        "Count this check's failure as a warning, or only for those paths; repeatable",
        "ID[:GLOB]"},
       {"--override-manifest", &options.igvm.override_manifest, "Use this igvmfilegen manifest",
        "FILE"},
       {"--resource", &resources, "Set an igvmfilegen resource; repeatable", "NAME=PATH"},
       {"--confidential-debug", &options.igvm.confidential_debug,
        "Open an isolated OpenHCL guest to diagnostics from its host"},
       {"--igvm", &options.igvm.run_igvmfilegen,
        "Run igvmfilegen, and verify the file that it writes"},
       {"--arch", &arch, "x86_64, aarch64 or riscv64", "ARCH"},
       {"--compression", &compression, "gzip, zstd, xz, lz4 or none", "NAME[:LEVEL]"},
       {"-j,--jobs", &jobs, "How many cores to use; default all", "N"},
       {"--depfile", &options.depfile, "Write the inputs as a Make rule", "FILE"},
       {"--depfile-target", &options.depfile_target, "That rule's target; default the image",
        "FILE"},
       {"--no-cache", &options.fetch.no_cache, "Neither read nor write the cache"},
       {"--offline", &options.fetch.offline, "Never touch the network"},
       {"--locked", &options.fetch.locked, "Use exactly what the lock file pins, or fail"},
       {"--dry-run", &options.dry_run, "Print what would go in and why; write nothing"},
       json_flag()});
}

Strings BuildFlags::features() const {
  Strings names = named_features;
  for (const std::string& flag : feature_flags)
    names.push_back(replace_all(flag, "with-", "").substr(2));
  return names;
}

std::optional<Compression> BuildFlags::chosen_compression() const {
  if (compression.empty()) return std::nullopt;
  return blame({"--compression"}, [&] { return Compression::parse(compression); });
}

std::optional<assemble::OutputFormat> BuildFlags::chosen_format() const {
  if (format.empty()) return std::nullopt;
  return static_cast<assemble::OutputFormat>(
      index_among(assemble::kFormatNames, format, "--format"));
}

void BuildFlags::start() const {
  // SIG_IGN would pass on to children.
  std::signal(SIGPIPE, [](int /*signal*/) {});
  apply_jobs(jobs);
}

void BuildFlags::apply_to(assemble::Manifest& manifest) const {
  manifest.arch = parse_arch_flag(arch).value_or(manifest.arch);
  manifest.compression = chosen_compression().value_or(manifest.compression);
  for (const std::string& id : allowed) manifest.allowed_failures.push_back({id, {"--allow"}});
  for (const std::string& text : resources) {
    const auto [name, path] = split_assignment(text, "--resource");
    manifest.igvm.resources[name] = {path, {"--resource " + name}};
  }
  for (const std::string& text : tools) {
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
}

void BuildFlags::check_output(assemble::OutputFormat written) const {
  const bool is_plain =
      written == assemble::OutputFormat::ext4 || written == assemble::OutputFormat::dir;
  if (is_plain && !compression.empty() && compression != "none") {
    warn("bad-compression",
         "--compression does nothing, since the format {} is never compressed\n"
         "  leave it out, or pass --format squashfs, tar or cpio",
         assemble::kFormatNames.at(static_cast<size_t>(written)));
  }
  const Strings endings{".cpio", ".ext4", ".gz", ".img", ".squashfs", ".tar", ".xz", ".zst"};
  if (has(endings, fs::path(output).extension().native()) && !is_present(output)) {
    warn("usage",
         "-o names a directory, so the image will be a file in {}/\n"
         "  give a name such as out/dev; --format picks the kind of image",
         output);
  }
}

int show_build(const assemble::BuildResult& result, const assemble::BuildOptions& options,
               const Json& more) {
  const int status = console().add_checks(result.checks);
  const Tree& tree = result.resolved.tree;
  if (console().wants_json) {
    Json json = summary_json(result, options);
    for (const std::string& key : more.keys()) json.set(key, more[key]);
    console().set_result(json);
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

}  // namespace pack::cli
