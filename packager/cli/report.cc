#include "profile/model/report.h"

#include <unistd.h>

#include <charconv>
#include <cmath>
#include <deque>

#include "base/output.h"
#include "cli/command.h"
#include "cli/console.h"
#include "profile/model/matching.h"
#include "profile/render/formats.h"

namespace pack::cli {
namespace {

constexpr size_t kUsualTop = 25;

struct KernelListFlags {
  std::string kallsyms;
  std::string modules;
  bool no_kaslr = false;
};

struct Arguments {
  std::string recording;
  Strings bundles;
  Strings guest_bundles;
  KernelListFlags boot;
  KernelListFlags guest_boot;
  std::string jit_folder;
  bool no_host = false;
  bool by_path = false;
  bool no_inline = false;
  std::string view;
  std::string source;
  Strings source_folders;
  std::string format;
  std::string output;
  std::string top;
  std::string before;
  std::string limit;
  std::string jobs;
  profile::FilterOptions filter;

  const Parameters parameters{
      {"PERF_DATA", &recording, "A recording; - is standard input"},
      {"--symbols", &bundles, "A bundle or build directory; repeatable", "BUNDLE"},
      {"--view", &view, "Time on a processor (cpu, the default), off it (wait), or both (wall)",
       "VIEW"},
      {"--format", &format, "text (default), folded, svg, html, pprof, firefox or json", "FORMAT"},
      {"-o,--output", &output, "Write there; its ending picks the format", "FILE"},
      {"--top", &top, fmt::format("How many functions `text` lists; default {}", kUsualTop), "N"},
      {"--source", &source, "List the lines of this function", "FUNCTION"},
      {"--source-dir", &source_folders, "Where their text is; repeatable", "DIR"},
      {"--diff", &before, "Compare with this earlier recording", "BEFORE"},
      {"--fail-above", &limit, "With --diff: exit with 1 if the cost grew by more, beyond noise",
       "PERCENT"},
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

// All that a format may show.
struct Findings {
  // As they were made, with all their views.
  const profile::Profile& later;
  const profile::Profile* earlier;
  const profile::Summary& summary;
  // The accounts of quality, and of the cost.
  std::string account;
  size_t top = 0;
  std::vector<profile::FunctionLines> lines{};
  std::optional<profile::Judgement> judgement{};
};

std::string write_text(const Findings& found) {
  return (found.lines.empty() ? profile::text_report(found.summary, found.top)
                              : profile::source_report(found.summary, found.lines)) +
         "\n" + found.account;
}

std::string write_json(const Findings& found) {
  Json json = profile::json_report(found.summary);
  if (!found.lines.empty()) json.set("source", profile::json_of(found.lines));
  if (found.judgement) json.set("gate", profile::json_of(*found.judgement));
  return std::string(trim(json.dump())) + "\n";
}

std::string write_html(const Findings& found) {
  std::optional<profile::GateAccount> gate;
  if (found.judgement) gate = profile::gate_account(found.summary, *found.judgement);
  return profile::html_page(found.later, found.earlier, found.summary.profile.view, gate);
}

template <auto format>
std::string write_summary(const Findings& found) {
  return format(found.summary);
}

struct Format {
  std::string_view name;
  std::string_view extension;
  std::string (*write)(const Findings&);
};

constexpr auto kFormats =
    std::to_array<Format>({{"text", ".txt", write_text},
                           {"folded", ".folded", write_summary<profile::folded_stacks>},
                           {"svg", ".svg", write_summary<profile::svg_flame_graph>},
                           {"html", ".html", write_html},
                           {"pprof", ".pb.gz", write_summary<profile::pprof_profile>},
                           {"firefox", ".json.gz", write_summary<profile::firefox_profile>},
                           {"json", ".json", write_json}});

const Format& format_of(const Arguments& arguments) {
  Strings names;
  for (const Format& format : kFormats) {
    if (arguments.format.empty() && arguments.output.ends_with(format.extension)) return format;
    names.emplace_back(format.name);
  }
  if (arguments.format.empty() && fs::path(arguments.output).has_extension()) {
    warn("usage",
         "the ending of {} picks no format, so it gets plain text\n"
         "  for a flame graph, end it with .html or .svg; or pass --format",
         arguments.output);
  }
  return kFormats.at(arguments.format.empty() ? 0
                                              : index_among(names, arguments.format, "--format"));
}

profile::View view_of(const Arguments& arguments) {
  if (arguments.view.empty()) return profile::View::cpu;
  return static_cast<profile::View>(index_among({"cpu", "wait", "wall"}, arguments.view, "--view"));
}

std::optional<double> limit_of(const Arguments& arguments) {
  if (arguments.limit.empty()) return std::nullopt;
  if (arguments.before.empty()) {
    fail("usage", "--fail-above needs a recording to compare with\n  name it with --diff");
  }
  const std::string& text = arguments.limit;
  const char* const end = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
  double limit = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, limit, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !std::isfinite(limit) || limit < 0) {
    fail("bad-value",
         "--fail-above: `{}` is not a percentage of 0 or more\n  write it like 10 or 2.5", text);
  }
  return limit;
}

void check_usage(const Arguments& arguments, const Format& format, bool to_file) {
  const bool compares = !arguments.before.empty();
  if (!to_file && format.extension.ends_with(".gz") && isatty(STDOUT_FILENO) != 0) {
    fail("usage", "a {} profile is not for a terminal\n  name a file with -o", format.name);
  }
  if (compares && format.name == "firefox") {
    fail("usage",
         "--diff: a timeline holds one recording\n  write one for each, or use --format html");
  }
  if (!arguments.jit_folder.empty() && !is_dir(arguments.jit_folder)) {
    fail("usage", "--jit-maps: {} is not a directory\n  name the one that holds perf-PID.map",
         arguments.jit_folder);
  }
  for (const std::string& folder : arguments.source_folders) {
    if (arguments.source.empty()) fail("usage", "--source-dir is for --source\n  name a function");
    if (!is_dir(folder)) {
      fail("usage", "--source-dir: {} is not a directory\n  name the top of the sources", folder);
    }
  }
  if (arguments.source.empty()) return;
  if (compares) {
    fail("usage", "--source: the lines of two builds cannot be compared\n  leave --diff out");
  }
  if (arguments.no_inline) {
    fail("usage", "--source needs DWARF, which --no-inline does not read\n  leave that out");
  }
  if (format.name != "text" && format.name != "json") {
    fail("usage", "--source cannot be written as {}\n  use --format text or json", format.name);
  }
}

symbols::BootFiles read_boot(const KernelListFlags& flags) {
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

// Fills in `sampling` unless that is null, since it takes another pass over the recording.
profile::Profile profile_of(const std::string& path, profile::NameSources sources,
                            const profile::FilterOptions& filter, profile::Sampling* sampling) {
  if (path != "-") {
    require_input(path, "name a recording, such as the IMAGE-profile/perf.data of `pack profile`");
  }
  const Recording recording = Recording::open(path);
  sources.add_files_beside(path, recording);
  profile::Profile profile = profile::make_profile(recording, sources, filter);
  if (sampling != nullptr) *sampling = profile::sampling_of(recording, profile);
  return profile;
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

std::vector<profile::FunctionLines> source_lines(const Arguments& arguments,
                                                 const profile::Profile& profile) {
  std::vector<profile::FunctionLines> functions = profile::lines_of(profile, arguments.source);
  const profile::SourcePlaces places{
      {arguments.source_folders.begin(), arguments.source_folders.end()}, !arguments.no_host};
  std::set<fs::path> files;
  for (profile::FunctionLines& function : functions) {
    profile::add_source_text(function, places);
    for (const auto& [recorded, path] : function.texts_from) files.insert(path);
  }
  std::error_code unknown;
  const auto recorded_at = fs::last_write_time(arguments.recording, unknown);
  for (const fs::path& file : files) {
    if (unknown || fs::last_write_time(file, unknown) <= recorded_at) continue;
    warn("newer-source",
         "{} is newer than {}, so its lines may have moved\n  if it was edited, give --source-dir "
         "the sources of that build",
         file.native(), arguments.recording);
  }
  return functions;
}

// The view of processor time is the profile itself, so only the others need a copy, in `room`.
const profile::Profile& seen_in(profile::View view, profile::Profile& whole,
                                std::optional<profile::Profile>& room) {
  if (view == profile::View::cpu) return whole = profile::in_view(std::move(whole), view);
  return room.emplace(profile::in_view(whole, view));
}

int announce(const profile::Judgement& judgement) {
  // The verdict comes last where both streams go to one log.
  finish_output();
  const std::string verdict = profile::verdict_of(judgement);
  switch (judgement.verdict) {
    case profile::Judgement::Verdict::passed:
      note("cost", "{}", verdict);
      return kExitOk;
    case profile::Judgement::Verdict::near_limit:
      warn("cost-near-limit", "{}", verdict);
      return kExitOk;
    case profile::Judgement::Verdict::failed:
      console().add_error("cost-grew", verdict);
      return kExitCheckFailed;
    default:
      console().add_error("cost-unknown", verdict);
      return kExitError;
  }
}

int run_report(const Arguments& arguments) {
  apply_jobs(arguments.jobs);
  const Format& format = format_of(arguments);
  const profile::View view = view_of(arguments);
  const std::optional<double> limit = limit_of(arguments);
  const size_t top = arguments.top.empty() ? kUsualTop : parse_count(arguments.top, "--top");
  const bool to_file = !arguments.output.empty() && arguments.output != "-";
  const Output output(to_file ? arguments.output : "", inputs_of(arguments));
  output.only_over("report", profile::is_report);
  check_usage(arguments, format, to_file);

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
  profile::Sampling sampling;
  profile::Sampling sampling_before;
  profile::Profile profile =
      profile_of(arguments.recording, with_boot, arguments.filter, limit ? &sampling : nullptr);
  std::optional<profile::Profile> before;
  if (!arguments.before.empty()) {
    // The earlier one may be of another boot, so it takes only the lists that lie beside it.
    sources.guest_boot = {.no_kaslr = arguments.guest_boot.no_kaslr};
    profile::FilterOptions filter = arguments.filter;
    filter.preferred_event = profile.event;
    before = profile_of(arguments.before, sources, filter, limit ? &sampling_before : nullptr);
    profile::match_builds(profile, *before);
  }

  std::array<std::optional<profile::Profile>, 2> room;
  const profile::Summary summary(seen_in(view, profile, room[0]),
                                 before ? &seen_in(view, *before, room[1]) : nullptr);
  Findings found{profile, before ? &*before : nullptr, summary,
                 profile::quality_report(summary.profile), top};
  if (before) {
    if (summary.before->event != summary.profile.event) {
      warn("different-events", "this compares samples of {} with samples of {}", profile.event,
           before->event);
    }
    found.account +=
        fmt::format("In {}, {}", printable(before->name), profile::quality_report(*summary.before));
  }
  if (!arguments.source.empty()) found.lines = source_lines(arguments, summary.profile);
  if (limit) {
    found.judgement = profile::judge(summary, sampling, sampling_before, *limit);
    found.account += "\n" + profile::cost_report(summary, *found.judgement);
  }

  const std::string result = format.write(found);
  if (to_file) {
    output.write(result);
  } else {
    print_raw(result);
  }
  if (to_file || format.name != "text") note("profile", "{}", trim(found.account));
  return limit ? announce(*found.judgement) : kExitOk;
}

const Registration kReport(
    "report", "Name the stacks of a recording made anywhere",
    "pack report perf.data --symbols out/demo/symbols --format html -o flamegraph.html",
    run_report);

}  // namespace
}  // namespace pack::cli
