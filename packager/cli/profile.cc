#include <unistd.h>

#include "base/output.h"
#include "cli/command.h"
#include "cli/console.h"
#include "formats/elf/tree_files.h"
#include "profile/model/report.h"
#include "profile/render/formats.h"
#include "symbols/bundle/export.h"
#include "symbols/find/collect.h"
#include "verify/guest_recording.h"
#include "verify/record.h"

namespace pack::cli {
namespace {

using symbols::Bundle;

constexpr size_t kListedFunctions = 10;
constexpr uint64_t kLeastMemory = 32 * kMiB;

struct Arguments {
  std::string image;
  std::string platform;
  std::string bundle;
  std::string output;
  std::string timeout;
  std::string memory;
  std::string cpus;
  verify::GuestRecordingOptions options;

  const Parameters parameters{
      {"IMAGE", &image,
       "With perf inside: a build directory, an IGVM file, a firmware DLL, or an initrd"},
      {"[COMMAND]", &options.command, "After `--`: a program in the image, and its arguments"},
      {"-o,--output", &output, "Where the three files go; default IMAGE-profile", "DIR"},
      {"--timeout", &timeout,
       fmt::format("Stop the command after this long; default {}", options.timeout_seconds),
       "SECONDS"},
      {"--memory", &memory, "Default: what the image needs, and 1.5 GiB", "SIZE"},
      {"--cpus", &cpus, "Default: what a Linux-direct IGVM file says, else 1", "N"},
      {"--kernel", &options.kernel, "Boot this in place of the image's", "FILE"},
      {"--symbols", &bundle, "Take names from here; default the build's bundle", "BUNDLE"},
      {"--platform", &platform, kPlatformHelp, "NAME"},
      {"-e,--event", &options.events,
       "Repeatable; default cycles where counters work, else cpu-clock", "EVENT"},
      {"-F,--frequency", &options.frequency, "Default 199", "HZ"},
      {"-g,--call-graph", &options.call_graph, "dwarf (default), dwarf,BYTES or fp", "MODE"}};
};

unsigned parse_at_most(const std::string& text, const std::string& flag, unsigned most) {
  const uint64_t count = parse_count(text, flag);
  if (count > most) fail("bad-value", "{}: {} is too much\n  the most is {}", flag, count, most);
  return static_cast<unsigned>(count);
}

void check_call_graph(const std::string& mode) {
  const std::optional<uint64_t> bytes =
      mode.starts_with("dwarf,") ? parse_number(mode.substr(6)) : std::nullopt;
  if (!has({"", "fp", "dwarf"}, mode) && !(bytes && *bytes > 0 && *bytes <= 65528)) {
    fail("bad-value",
         "--call-graph: there is no mode `{}`\n  it takes fp, dwarf, or dwarf,BYTES up to 65528",
         mode);
  }
}

verify::GuestRecordingOptions options_from(const Arguments& arguments) {
  verify::GuestRecordingOptions options = arguments.options;
  if (options.command.empty()) {
    fail("usage", "there is no command to record\n  put it after `--`: pack profile {} -- workload",
         arguments.image);
  }
  check_call_graph(options.call_graph);
  if (!options.frequency.empty()) parse_at_most(options.frequency, "--frequency", 100'000);
  if (!arguments.cpus.empty()) options.cpus = parse_at_most(arguments.cpus, "--cpus", 255);
  if (!arguments.timeout.empty()) {
    options.timeout_seconds = parse_at_most(arguments.timeout, "--timeout", 1'000'000);
  }
  if (!arguments.memory.empty()) {
    // As with QEMU, a bare number is in MiB.
    const std::string unit = parse_number(arguments.memory) ? "MiB" : "";
    options.memory = blame({"--memory"}, [&] { return parse_size(arguments.memory + unit); });
    if (options.memory < kLeastMemory) {
      fail("bad-value", "--memory: no kernel boots in {}\n  write it like 512MiB",
           human_size(*options.memory));
    }
  }
  options.on_output = [](bool is_error, std::string_view text) {
    write_all(is_error ? STDERR_FILENO : STDOUT_FILENO, text, "the command's output");
  };
  return options;
}

fs::path output_folder(const Arguments& arguments) {
  if (!arguments.output.empty()) return arguments.output;
  const fs::path build = (fs::path(arguments.image) / "").lexically_normal().parent_path();
  return has({"", ".", ".."}, build.filename().native()) ? "profile" : build.native() + "-profile";
}

// An IGVM file that pack made lies in the igvm/ of its build, whose bundle then has the names.
Bundle names_for(const Arguments& arguments, const verify::OpenedImage& image, const Tree& tree) {
  if (!arguments.bundle.empty()) return Bundle::open(arguments.bundle);
  if (image.record) return Bundle::open(image.directory / verify::kBundleName);
  const fs::path build = fs::absolute(arguments.image).parent_path().parent_path();
  const bool is_of_build = image.igvm && is_file(build / verify::kRecordName);
  Bundle bundle = is_of_build ? Bundle::open(build / verify::kBundleName) : Bundle();
  for (const auto& [path, file] : open_elf_files(tree, true)) {
    const std::string key = symbols::bundle_key(file);
    if (file.is_loadable() && !file.is_truncated() && bundle.find(key) == nullptr) {
      bundle.add(key, symbols::item_of(file, path.str()));
    }
  }
  return bundle;
}

// Whatever is left of an earlier run would give wrong names, or pass for this one's.
std::set<std::string> earlier_profile(const fs::path& folder) {
  const std::string recording = "perf.data";
  std::set<std::string> paths{recording,
                              recording + profile::kKallsymsEnding,
                              recording + profile::kModulesEnding,
                              recording + profile::kSymbolsEnding,
                              "stacks.folded",
                              "flamegraph.html"};
  for (const std::string& path : paths_at(folder, recording + profile::kJitFolderEnding))
    paths.insert(path);
  return paths;
}

// perf keeps its command line in the recording, and that names the file in the guest.
void refuse_foreign_files(const fs::path& folder) {
  Output(folder / "perf.data", {})
      .only_over("recording of `pack profile`", verify::was_recorded_in_guest);
  for (const char* name : {"stacks.folded", "flamegraph.html"}) {
    Output(folder / name, {}).only_over("report", profile::is_report);
  }
}

// The next build replaces the bundle, and this recording must keep its names.
void keep_symbols(const Recording& recording, const Bundle& bundle, const fs::path& folder) {
  Bundle needed;
  needed.add(symbols::items_in(symbols::needs_of(recording), bundle));
  symbols::export_bundle(needed, folder / (std::string("perf.data") + profile::kSymbolsEnding), 0,
                         {});
}

void write_reports(const Bundle& bundle, const fs::path& folder) {
  const Recording recording = Recording::open(folder / "perf.data");
  profile::NameSources sources{.bundles = {&bundle}};
  sources.add_files_beside(folder / "perf.data", recording);
  keep_symbols(recording, bundle, folder);
  const profile::Profile profile = profile::make_profile(recording, sources, {});
  const profile::Summary summary(profile);
  Output(folder / "stacks.folded", {}).write(profile::folded_stacks(summary));
  Output(folder / "flamegraph.html", {}).write(profile::html_flame_graph(summary));
  note("profile", "\n{}\n{}\nThe flame graph is {}",
       profile::text_report(summary, kListedFunctions), profile::quality_report(profile),
       (folder / "flamegraph.html").native());
}

int run_profile(const Arguments& arguments) {
  const verify::GuestRecordingOptions options = options_from(arguments);
  const fs::path folder = output_folder(arguments);
  refuse_foreign_files(folder);
  const verify::OpenedImage image = verify::OpenedImage::open(arguments.image, arguments.platform);
  const Tree tree = image.read(keep_all, {}).tree;
  const Bundle bundle = names_for(arguments, image, tree);
  verify::CommandEnd end;
  const auto record = [&](const fs::path& draft, const Output::AddFolder& /*add_folder*/) {
    end = verify::record_in_guest(image, tree, options, draft / "perf.data");
    return true;
  };
  // The recording is published first, so that it outlives a report that fails.
  Output(folder, {arguments.image, arguments.bundle, options.kernel})
      .write({.marker = "perf.data",
              .own_paths = [&] { return earlier_profile(folder); },
              .fill = record});
  const std::string outcome =
      end.timed_out ? fmt::format("{} was stopped after {} s; --timeout gives it longer",
                                  options.command[0], options.timeout_seconds)
                    : fmt::format("{} exited with status {}", options.command[0], end.status);
  try {
    write_reports(bundle, folder);
  } catch (const Error&) {
    note("command-ended", "{}", outcome);
    throw;
  }
  note("command-ended", "{}", outcome);
  return end.status == 0 && !end.timed_out ? kExitOk : kExitCheckFailed;
}

const Registration kProfile("profile",
                            "Boot an image in QEMU, record a command, and draw its flame graph",
                            "pack profile out/demo -- workload", run_profile);

}  // namespace
}  // namespace pack::cli
