#include "profile/model/report.h"

#include <unistd.h>

#include <deque>

#include "base/output.h"
#include "cli/command.h"
#include "cli/console.h"
#include "profile/model/matching.h"
#include "profile/render/formats.h"

namespace pack::cli {
namespace {

constexpr size_t kUsualTop = 25;

struct BootFlags {
  std::string kallsyms;
  std::string modules;
  bool no_kaslr = false;
};

struct Arguments {
  std::string recording;
  Strings bundles;
  Strings guest_bundles;
  BootFlags boot;
  BootFlags guest_boot;
  std::string jit_folder;
  bool no_host = false;
  bool by_path = false;
  bool no_inline = false;
  std::string format;
  std::string output;
  std::string top;
  std::string before;
  std::string jobs;
  profile::FilterOptions filter;

  const Parameters parameters{
      {"PERF_DATA", &recording, "A recording; - is standard input"},
      {"--symbols", &bundles, "A bundle or build directory; repeatable", "BUNDLE"},
      {"--format", &format, "text (default), folded, svg, html or pprof", "FORMAT"},
      {"-o,--output", &output, "Write there; its ending picks the format", "FILE"},
      {"--top", &top, fmt::format("How many functions `text` lists; default {}", kUsualTop), "N"},
      {"--diff", &before, "Compare with this earlier recording", "BEFORE"},
      {"--no-inline", &no_inline, "Leave inlined functions out"},
      {"--no-host", &no_host, "Use none of this host's files, even with the right build id"},
      {"--by-path", &by_path, "Trust a bundle's file by its path alone"},
      {"--idle", &filter.with_idle, "Count the idle task too"},
      {"--event", &filter.event, "Default: the first that has samples", "EVENT"},
      {"--pid", &filter.pids, "Only these processes, like 12,40-45", "LIST"},
      {"--tid", &filter.tids, "Only these threads", "LIST"},
      {"--comm", &filter.thread_names, "Only threads of this name; repeatable", "NAME"},
      {"--cpu", &filter.cpus, "Only these CPUs", "LIST"},
      {"--time", &filter.time, "In seconds; +N counts from the first sample", "START,END"},
      {"--kallsyms", &boot.kallsyms, "That boot's /proc/kallsyms; default PERF_DATA.kallsyms",
       "FILE"},
      {"--modules", &boot.modules, "That boot's /proc/modules; default PERF_DATA.modules", "FILE"},
      {"--jit-maps", &jit_folder, "Where perf-PID.map is; default beside PERF_DATA", "DIR"},
      {"--guest-symbols", &guest_bundles, "The bundle of the guest of `perf kvm`", "BUNDLE"},
      {"--guest-kallsyms", &guest_boot.kallsyms, "The guest's /proc/kallsyms of that boot", "FILE"},
      {"--guest-modules", &guest_boot.modules, "The guest's /proc/modules of that boot", "FILE"},
      {"--guest-no-kaslr", &guest_boot.no_kaslr, "The guest was booted with `nokaslr`"},
      {"-j,--jobs", &jobs, "Threads to use; default all cores", "N"}};
};

struct Format {
  const char* name;
  const char* extension;
  std::string (*write)(const profile::Summary&);
};

constexpr auto kFormats = std::to_array<Format>({{"text", ".txt", nullptr},
                                                 {"folded", ".folded", profile::folded_stacks},
                                                 {"svg", ".svg", profile::svg_flame_graph},
                                                 {"html", ".html", profile::html_flame_graph},
                                                 {"pprof", ".pb.gz", profile::pprof_profile}});

const Format& format_of(const Arguments& arguments) {
  Strings names;
  for (const Format& format : kFormats) {
    if (arguments.format.empty() && arguments.output.ends_with(format.extension)) return format;
    names.emplace_back(format.name);
  }
  return kFormats.at(arguments.format.empty() ? 0
                                              : index_among(names, arguments.format, "--format"));
}

symbols::BootFiles read_boot(const BootFlags& flags) {
  symbols::BootFiles boot{.kallsyms_name = flags.kallsyms, .no_kaslr = flags.no_kaslr};
  if (!flags.modules.empty()) boot.modules = read_module_list(flags.modules);
  if (flags.kallsyms.empty()) return boot;
  boot.kallsyms = Bytes(read_boot_file(flags.kallsyms));
  if (KallsymsTable(boot.kallsyms).empty()) {
    fail("no-kernel-addresses", "{} has no addresses of kernel code\n  {}", flags.kallsyms,
         kReadAsRoot);
  }
  return boot;
}

profile::Profile profile_of(const std::string& path, profile::NameSources sources,
                            const profile::FilterOptions& filter) {
  const Recording recording = Recording::open(path);
  sources.add_files_beside(path, recording);
  return profile::make_profile(recording, sources, filter);
}

std::vector<fs::path> inputs_of(const Arguments& arguments) {
  std::vector<fs::path> inputs{arguments.boot.kallsyms, arguments.boot.modules,
                               arguments.guest_boot.kallsyms, arguments.guest_boot.modules};
  for (const std::string& recording : {arguments.recording, arguments.before}) {
    for (const char* ending : {"", profile::kKallsymsEnding, profile::kModulesEnding})
      inputs.emplace_back(recording + ending);
  }
  inputs.insert(inputs.end(), arguments.bundles.begin(), arguments.bundles.end());
  inputs.insert(inputs.end(), arguments.guest_bundles.begin(), arguments.guest_bundles.end());
  return inputs;
}

int run_report(const Arguments& arguments) {
  apply_jobs(arguments.jobs);
  const Format& format = format_of(arguments);
  const size_t top = arguments.top.empty() ? kUsualTop : parse_count(arguments.top, "--top");
  const bool to_file = !arguments.output.empty() && arguments.output != "-";
  const Output output(to_file ? arguments.output : "", inputs_of(arguments));
  output.only_over("report", profile::is_report);
  if (!to_file && format.write == profile::pprof_profile && isatty(STDOUT_FILENO) != 0) {
    fail("usage", "a pprof profile is not for a terminal\n  name a file with -o");
  }
  if (!arguments.jit_folder.empty() && !is_dir(arguments.jit_folder)) {
    fail("usage", "--jit-maps: {} is not a directory\n  name the one that holds perf-PID.map",
         arguments.jit_folder);
  }

  std::deque<symbols::Bundle> bundles;
  profile::NameSources sources{.use_host = !arguments.no_host,
                               .by_path = arguments.by_path,
                               .guest_boot = read_boot(arguments.guest_boot),
                               .with_inlined = !arguments.no_inline};
  for (const std::string& path : arguments.bundles) {
    sources.bundles.push_back(&bundles.emplace_back(symbols::Bundle::open(path)));
  }
  for (const std::string& path : arguments.guest_bundles) {
    sources.guest_bundles.push_back(&bundles.emplace_back(symbols::Bundle::open(path)));
  }
  profile::NameSources with_boot = sources;
  if (!arguments.jit_folder.empty()) with_boot.jit_folders = {arguments.jit_folder};
  with_boot.boot = read_boot(arguments.boot);
  profile::Profile profile = profile_of(arguments.recording, with_boot, arguments.filter);
  std::string quality = profile::quality_report(profile);
  std::optional<profile::Profile> before;
  if (!arguments.before.empty()) {
    // The earlier one may be of another boot, so it takes only the lists that lie beside it.
    sources.guest_boot = {.no_kaslr = arguments.guest_boot.no_kaslr};
    profile::FilterOptions filter = arguments.filter;
    filter.preferred_event = profile.event;
    before = profile_of(arguments.before, sources, filter);
    profile::match_builds(profile, *before);
    if (before->event != profile.event) {
      warn("different-events", "this compares samples of {} with samples of {}", profile.event,
           before->event);
    }
    quality += fmt::format("In {}, {}", printable(before->name), profile::quality_report(*before));
  }

  const profile::Summary summary(profile, before ? &*before : nullptr);
  const std::string result = format.write != nullptr
                                 ? format.write(summary)
                                 : profile::text_report(summary, top) + "\n" + quality;
  if (to_file) {
    output.write(result);
  } else {
    print_raw(result);
  }
  if (to_file || format.write != nullptr) note("profile", "{}", trim(quality));
  return kExitOk;
}

const Registration kReport(
    "report", "Name the stacks of a recording made anywhere",
    "pack report perf.data --symbols out/demo/symbols --format html -o flamegraph.html",
    run_report);

}  // namespace
}  // namespace pack::cli
