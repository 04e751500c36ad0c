#include "base/output.h"
#include "cli/boot_flags.h"
#include "cli/console.h"
#include "formats/elf/tree_files.h"
#include "profile/model/report.h"
#include "profile/render/formats.h"
#include "symbols/bundle/export.h"
#include "symbols/find/collect.h"
#include "verify/guest_recording.h"
#include "verify/perf_tally.h"
#include "verify/record.h"

namespace pack::cli {
namespace {

using symbols::Bundle;

constexpr size_t kListedFunctions = 10;

struct Arguments {
  std::string image;
  std::string platform;
  std::string bundle;
  std::string output;
  std::string duration;
  BootFlags boot;
  verify::GuestRecordingOptions options;

  const Parameters parameters = boot.after(
      {{"IMAGE", &image, std::string(kImageHelp) + ", with perf inside"},
       {"[COMMAND]", &options.command, "After `--`: a program in the image, and its arguments"},
       {"-o,--output", &output, "Where the files go; default IMAGE-profile", "DIR"},
       {"-a,--all", &options.whole_guest, "Record the whole guest, with -d or while COMMAND runs"},
       {"--attach", &options.attach, "The same for the running processes of this name", "NAME"},
       {"-d,--duration", &duration, "Record for so long", "SECONDS"},
       {"--from-boot", &options.from_boot, "Record from before init until the guest is up"},
       {"--wall", &options.with_waits, "Also record where each thread waits, and for how long"},
       {"-e,--event", &options.events,
        "Repeatable; default cycles where counters work, else cpu-clock", "EVENT"},
       {"-F,--frequency", &options.frequency, "Default 199", "HZ"},
       {"-g,--call-graph", &options.call_graph, "dwarf (default), dwarf,BYTES or fp", "MODE"},
       {"--symbols", &bundle, "Take names from here; default the build's bundle", "BUNDLE"},
       {"--platform", &platform, kPlatformHelp, "NAME"},
       {"--timeout", &boot.timeout,
        fmt::format("Stop the command after this long; default {}", verify::kUsualTimeoutSeconds),
        "SECONDS"},
       {"--kernel", &boot.kernel, kKernelToBootHelp, "FILE"}});
};

void check_call_graph(const std::string& mode) {
  const std::optional<uint64_t> bytes =
      mode.starts_with("dwarf,") ? parse_number(mode.substr(6)) : std::nullopt;
  if (!has({"", "fp", "dwarf"}, mode) && !(bytes && *bytes > 0 && *bytes <= 65528)) {
    fail("bad-value",
         "--call-graph: there is no mode `{}`\n  it takes fp, dwarf, or dwarf,BYTES up to 65528",
         mode);
  }
}

void check_target(const Arguments& arguments) {
  const verify::GuestRecordingOptions& options = arguments.options;
  const bool attaches = !options.attach.empty();
  const bool has_command = !options.command.empty();
  if (attaches && (options.whole_guest || options.from_boot)) {
    fail("usage", "--attach picks some processes, and {} takes them all\n  pass one of them",
         options.from_boot ? "--from-boot" : "-a");
  }
  if (options.from_boot && has_command) {
    fail("usage",
         "--from-boot records the boot, and runs no command\n  leave out what follows `--`");
  }
  if (!has_command && !attaches && !options.whole_guest && !options.from_boot) {
    fail("usage",
         "there is no command to record\n  put it after `--`: pack profile {} -- workload\n"
         "  or pass -a, --attach NAME or --from-boot",
         arguments.image);
  }
  if (!has_command && !options.from_boot && arguments.duration.empty()) {
    fail("usage",
         "nothing says when the recording ends\n  pass -d SECONDS, or a command after `--`");
  }
  if (arguments.boot.no_own_init && (attaches || !has_command)) {
    fail("usage",
         "without the image's init, nothing runs but a command\n  leave out --no-own-init");
  }
}

verify::GuestRecordingOptions options_from(const Arguments& arguments) {
  verify::GuestRecordingOptions options = arguments.options;
  check_target(arguments);
  check_call_graph(options.call_graph);
  if (has({".html", ".svg", ".data"}, fs::path(arguments.output).extension().native()) &&
      !is_present(arguments.output)) {
    warn("usage",
         "-o names a directory, so the flame graph will be {}/flamegraph.html\n"
         "  `pack report -o FILE` draws one under a name of your choice",
         arguments.output);
  }
  if (!options.frequency.empty()) {
    blame({"--frequency"}, [&] { verify::parse_at_most(options.frequency, 100'000); });
  }
  if (!arguments.duration.empty()) {
    options.duration_seconds = blame({"--duration"}, [&] {
      return verify::parse_at_most(arguments.duration, verify::kMostSeconds);
    });
  }
  options.on_output = [tally = verify::PerfTally()](bool is_error, std::string_view text) mutable {
    print_guest_output(is_error, is_error ? tally.remove_from(text) : std::string(text));
  };
  return options;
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

void add_own_program(const Kernel& kernel, Bundle& bundle) {
  const ElfFile program = ElfFile::open(verify::program_in_guest(kernel)).value();
  const std::string key = symbols::bundle_key(program);
  if (bundle.find(key) == nullptr) bundle.add(key, symbols::item_of(program, GUEST_INIT));
}

// A recording has the running kernel's names only at its end.
void add_kernel_names(const Kernel& kernel, Bundle& bundle) {
  if (kernel.build_id.empty() || kernel.symbols.empty() ||
      bundle.find(kernel.build_id) != nullptr) {
    return;
  }
  bundle.add(kernel.build_id, {symbols::BundleItem::Kind::kernel,
                               kernel.release,
                               symbols::Holds::names,
                               {},
                               Bytes(kernel.symbols.text())});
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

void refuse_foreign_files(const fs::path& folder, const Strings& files_to_get) {
  for (const std::string& path : files_to_get) {
    if (!earlier_profile(folder).contains(fs::path(path).filename())) continue;
    fail("usage", "--get {} would replace a file of the profile\n  rename it in the guest", path);
  }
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
  const profile::Profile all = profile::make_profile(recording, sources, {});
  const profile::View view = all.has_waits() ? profile::View::wall : profile::View::cpu;
  Output(folder / "flamegraph.html", {}).write(profile::html_page(all, nullptr, view));
  const profile::Profile profile = profile::in_view(all, view);
  const profile::Summary summary(profile);
  Output(folder / "stacks.folded", {}).write(profile::folded_stacks(summary));
  note("profile", "\n{}\n{}\nThe flame graph is {}",
       profile::text_report(summary, kListedFunctions), profile::quality_report(profile),
       (folder / "flamegraph.html").native());
}

// Says how it ended, and returns whether that was as it should.
bool tell_outcome(const verify::GuestRecordingOptions& options,
                  const verify::BootSettings& settings, const verify::RecordingEnd& end) {
  if (end.cut_short) {
    Diagnostic warning = *end.cut_short;
    warning.severity = Severity::warning;
    warning.cause = "the profile has what was recorded until then, but " + warning.cause;
    log_diagnostic(warning);
    return false;
  }
  const auto& [status, was_stopped, files] = end.command;
  if (end.is_by_interrupt) {
    note("command-ended", "Ctrl-C ended the recording");
    return false;
  }
  if (options.command.empty()) {
    if (status != 0) warn("command-ended", "the recorder ended early, with status {}", status);
    if (end.is_by_target)
      note("command-ended", "{} ended before the time was over", options.attach);
    return status == 0;
  }
  if (end.is_by_target) {
    warn("command-ended",
         "{} ended, which ends the recording and stops {}\n  -a goes on recording when a process "
         "ends",
         options.attach, options.command[0]);
    return false;
  }
  if (!was_stopped) {
    note("command-ended", "{} exited with status {}", options.command[0], status);
    return status == 0;
  }
  const std::optional<unsigned> duration = options.duration_seconds;
  note("command-ended", "{} was stopped after {} s{}", options.command[0],
       duration.value_or(settings.timeout_seconds().value_or(verify::kUsualTimeoutSeconds)),
       duration ? "" : "; --timeout gives it longer");
  return duration.has_value();
}

int run_profile(const Arguments& arguments) {
  const verify::GuestRecordingOptions options = options_from(arguments);
  const verify::BootSettings given = arguments.boot.settings();
  const verify::OpenedImage image = verify::OpenedImage::open(arguments.image, arguments.platform);
  const verify::BootSettings settings = with_defaults(given, image);
  const fs::path folder = output_folder(arguments.output, arguments.image, "profile");
  refuse_foreign_files(folder, settings.files_to_get());
  const GuestFiles files(folder, arguments.image, settings);
  const Kernel kernel = verify::kernel_to_boot(image, settings);
  const Tree tree = image.read(keep_all, {}).tree;
  Bundle bundle = names_for(arguments, image, tree);
  verify::RecordingEnd end;
  const auto record = [&](const fs::path& draft, const Output::AddFolder& /*add_folder*/) {
    end = verify::record_in_guest(verify::Bootable::of(image, tree, kernel), settings, options,
                                  draft / "perf.data");
    return true;
  };
  // The recording is published first, so that it outlives a report that fails.
  Output(folder, {arguments.image, arguments.bundle, settings.kernel()})
      .write({.marker = "perf.data",
              .own_paths = [&] { return earlier_profile(folder); },
              .fill = record});
  const bool has_all_files = files.save(end.command.files);
  add_own_program(kernel, bundle);
  if (end.cut_short) add_kernel_names(kernel, bundle);
  try {
    write_reports(bundle, folder);
  } catch (const Error&) {
    tell_outcome(options, settings, end);
    throw;
  }
  return tell_outcome(options, settings, end) && has_all_files ? kExitOk : kExitCheckFailed;
}

const Registration kProfile("profile",
                            "Boot an image in QEMU, record in it, and draw the flame graph",
                            "pack profile out/demo -- workload", run_profile);

}  // namespace
}  // namespace pack::cli
