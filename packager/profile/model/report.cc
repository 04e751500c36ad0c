#include "profile/model/report.h"

#include "base/error.h"
#include "base/log.h"
#include "profile/model/interner.h"
#include "profile/model/point_names.h"
#include "profile/model/wall_time.h"
#include "symbols/find/running_kernel.h"

namespace pack::profile {
namespace {

// `name` is that of the point that the gap comes after.
Fault lack_of_callers(const RawStack& stack, const std::vector<CodePoint>& points,
                      const PointName& name, const Recording& recording, const Event& event) {
  const Gap gap = stack.gap;
  const CodePoint& last = points[stack.points[stack.gap_after]];
  const char* const use_fp =
      "compile with -fno-omit-frame-pointer, and record with `--call-graph fp`";
  switch (gap) {
    case Gap::not_recorded:
      return {"the recording has no stacks",
              "record with `--call-graph dwarf`, as pack-record does"};
    case Gap::deferred_and_lost:
      return {
          "the kernel deferred the user stack, and it never came: it was lost, or an exec or the "
          "end of the recording came first",
          "record without `defer`"};
    case Gap::copy_too_small:
      return {fmt::format("the stack copy of {} bytes is too small", event.user_stack_size),
              event.user_stack_size < 65528
                  ? "record with `--call-graph dwarf,65528`"
                  : std::string("keep large buffers off the stack; or ") + use_fp};
    case Gap::copy_broke_off:
      return {
          "the kernel could copy only part of the stack: it had an untouched page, or was a "
          "signal's own",
          use_fp};
    case Gap::chain_too_long:
      return {fmt::format("the kernel records only {} frames of a stack", event.longest_chain),
              "raise the sysctl kernel.perf_event_max_stack"};
    case Gap::is_32_bit:
      return {"pack cannot unwind the stack copy of a 32-bit process", use_fp};
    case Gap::too_few_branches:
      return {"the processor's branch records (LBR) hold only the innermost calls",
              "record with `--call-graph dwarf`"};
    case Gap::stack_switch:
      return {"Go's runtime switched to another stack, so callers are missing",
              event.user_stack_size > 0
                  ? "record with `--call-graph fp`; before Go 1.21 that still misses one"
                  : ""};
    case Gap::few_registers:
      return {"a stack that is read from /proc comes with too few registers to find every caller",
              "start the program under the recorder, so that the kernel takes the stack"};
    default:
      break;
  }
  const bool is_cause =
      last.file == Site::kNoFile || (last.binary == nullptr && gap == Gap::no_way_out);
  if (is_cause && name.lack) return *name.lack;
  const RecordedFile& file = recording.files[last.file];
  if (file.anonymous_in) {
    return {"no frame pointers in generated code, so callers are missing",
            "have its compiler keep them"};
  }
  const bool goes_on_to_root =
      std::ranges::any_of(stack.points, [&](uint32_t index) { return points[index].is_root; });
  // Whatever its flags, gcc gives no frame to a function that needs no stack.
  if (gap == Gap::no_frame_pointer && goes_on_to_root) {
    return {
        fmt::format("no frame pointer in some function of {}, so its caller is missing", file.path),
        "record with `--call-graph dwarf`"};
  }
  if (gap == Gap::no_frame_pointer) {
    return {fmt::format("no frame pointers in {}, so callers are missing", file.path),
            "record with `--call-graph dwarf`, or compile it with "
            "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"};
  }
  if (last.binary == nullptr || last.binary->code() == nullptr) {
    return {fmt::format("only a debug file for {}, which has no unwind tables", file.path),
            "add the file itself with `pack symbols add`"};
  }
  return {fmt::format("no way to the caller from some code in {}", file.path),
          "compile it with -fasynchronous-unwind-tables"};
}

struct NamedStack {
  Profile::Stack frames;
  // Why the innermost frame that has no name has none. Those outside of `main` do not count.
  const Fault* unnamed = nullptr;
  bool has_user_stack = true;
};

NamedStack name_stack(const RawStack& stack, const std::vector<CodePoint>& points,
                      const std::vector<PointName>& names) {
  NamedStack named;
  bool is_past_root = false;
  const PointName* callee = nullptr;
  for (const uint32_t index : stack.points) {
    const PointName& name = names[index];
    // In the middle of an exec, the registers are still those of the old program.
    if (points[index].domain == Domain::user && !named.has_user_stack) break;
    const bool was_interrupted = callee != nullptr && callee->enters_kernel;
    const Profile::Stack& own =
        was_interrupted && !name.if_interrupted.empty() ? name.if_interrupted : name.frames;
    named.frames.insert(named.frames.end(), own.begin(), own.end());
    if (name.lack && named.unnamed == nullptr && !is_past_root) named.unnamed = &*name.lack;
    is_past_root = is_past_root || points[index].is_root;
    if (name.leaves_program) named.has_user_stack = false;
    callee = &name;
  }
  std::ranges::reverse(named.frames);
  return named;
}

// Gives rows stacks of frames for their raw ones, and keeps the account of what they lack.
class StackJoiner {
 public:
  StackJoiner(const RawSamples& raw, const std::vector<PointName>& names,
              const Recording& recording, Profile& profile)
      : raw_(raw),
        names_(names),
        recording_(recording),
        profile_(profile),
        stacks_(profile.stacks),
        indexes_(raw.stacks.size()) {}

  // Adds those of `rows` to `quality` that are waits, or else those that are not. `event` took
  // their stacks.
  void account_for(const std::vector<Profile::Sample>& rows, bool of_waits, const Event& event,
                   Quality& quality) {
    std::vector<Amount> amounts(raw_.stacks.size());
    Amount stackless;
    for (const Profile::Sample& row : rows) {
      if ((row.state != ThreadState::running) != of_waits) continue;
      (row.stack == kNoStack ? stackless : amounts[row.stack]) += {1, row.weight};
    }
    std::map<Fault, Amount> lacks;
    for (const auto& [amount, cause, cure] : std::exchange(quality.shortfalls, {})) {
      lacks[{cause, cure}] = amount;
    }
    for (size_t i = 0; i < amounts.size(); ++i) {
      if (amounts[i].samples == 0) continue;
      for (const Fault& fault : join(i, amounts[i], event, quality)) lacks[fault] += amounts[i];
    }
    if (stackless.samples > 0) {
      lacks[{of_waits ? "no stack was taken of these waits, nor of any like them"
                      : "no sample of time fell into what these threads ran",
             of_waits && !recording_.stack_event ? "record with `pack-record --wall`" : ""}] +=
          stackless;
    }
    for (const auto& [lack, amount] : lacks) {
      quality.shortfalls.push_back({amount, lack.cause, lack.cure});
    }
    std::ranges::stable_sort(quality.shortfalls, std::greater(),
                             [](const Quality::Shortfall& one) { return one.amount.weight; });
  }

  // For rows that have been accounted for.
  void replace_stacks(std::vector<Profile::Sample>& rows) {
    for (Profile::Sample& row : rows) {
      row.stack = row.stack == kNoStack ? stand_in() : indexes_[row.stack];
    }
  }

 private:
  std::set<Fault> join(size_t index, const Amount& amount, const Event& event, Quality& quality) {
    const RawStack& stack = raw_.stacks[index];
    const auto [frames, unnamed, has_user_stack] = name_stack(stack, raw_.points, names_);
    indexes_[index] = stacks_.index_of(frames);
    std::set<Fault> faults;
    if (stack.gap != Gap::none && has_user_stack) {
      const PointName& last = names_[stack.points[stack.gap_after]];
      faults.insert(lack_of_callers(stack, raw_.points, last, recording_, event));
    } else {
      quality.unwound += amount;
    }
    if (unnamed != nullptr) faults.insert(*unnamed);
    if (faults.empty()) quality.unwound_and_named += amount;
    if (stack.inferred > 0 && has_user_stack) {
      quality.inferred += amount;
      quality.inferred_frames += amount.samples * stack.inferred;
    }
    return faults;
  }

  uint32_t stand_in() {
    if (stand_in_) return *stand_in_;
    const auto last_of = [](const auto& table) { return static_cast<uint32_t>(table.size() - 1); };
    add_once(profile_.files, "");
    const auto no_file = std::ranges::find(profile_.files, "") - profile_.files.begin();
    profile_.functions.push_back({"[stack not sampled]", "[unknown]"});
    profile_.objects.try_emplace("[unknown]");
    profile_.frames.push_back({last_of(profile_.functions), static_cast<uint32_t>(no_file)});
    return stand_in_.emplace(stacks_.index_of({last_of(profile_.frames)}));
  }

  const RawSamples& raw_;
  const std::vector<PointName>& names_;
  const Recording& recording_;
  Profile& profile_;
  Interner<Profile::Stack> stacks_;
  // Of the stack of frames for each raw one.
  std::vector<uint32_t> indexes_;
  std::optional<uint32_t> stand_in_;
};

void add_wall_time(WallTime wall, const Recording& recording, const Event& event,
                   StackJoiner& joiner, Profile& profile) {
  const std::vector<Event>& events = recording.events.all();
  const auto of_waits = std::ranges::find_if(events, &Event::is_of_switches);
  profile.wait_quality.damage = profile.quality.damage;
  if (const uint64_t lost = recording.thread_times.lost_switches; lost > 0) {
    profile.wait_quality.damage.push_back(fmt::format(
        "The kernel lost up to {}, so some lengths are wrong: give the recording a faster way out.",
        count_of(lost, "switch", "switches")));
  }
  profile.wait_quality.remarks = std::move(wall.remarks);
  joiner.account_for(wall.rows, true, of_waits != events.end() ? *of_waits : event,
                     profile.wait_quality);
  profile.wall_quality = profile.wait_quality;
  profile.wall_quality.lost = recording.lost_samples;
  joiner.account_for(wall.rows, false, event, profile.wall_quality);
  joiner.replace_stacks(wall.rows);
  profile.wall = std::move(wall.rows);
}

// Warns of each, and returns them as sentences for the report itself.
Strings tell_of_damage(const Recording& recording) {
  Strings damage;
  if (!recording.damage.empty()) {
    warn("damaged-recording", "{} is cut short: {}\n  its whole records are used", recording.name,
         recording.damage);
    damage.emplace_back("The recording is cut short, so this is only the time up to there.");
  }
  if (!recording.unsampled_processors.empty()) {
    Strings numbers;
    for (const uint64_t number : recording.unsampled_processors)
      numbers.push_back(std::to_string(number));
    const std::string which = join_some(numbers, 8);
    warn("processors-missing",
         "{} lacks what ran on CPU {}, which came online after perf had started\n  start the "
         "recording once all processors are online",
         recording.name, which);
    damage.push_back(fmt::format("What ran on CPU {} is missing from when it came online.", which));
  }
  const TextLosses& losses = recording.text_losses;
  if (losses.lines > 0) {
    const std::string loss = fmt::format(
        "{} damaged or missing, which cost {}", count_of(losses.lines, "line is", "lines are"),
        count_of(losses.samples + recording.unreadable_samples, "sample"));
    warn("damaged-recording",
         "in {}, {}\n  `dmesg -n 1` keeps the kernel's messages off the console", recording.name,
         loss);
    damage.push_back(fmt::format("In the log, {}.", loss));
  } else if (recording.unreadable_samples > 0) {
    const std::string loss = count_of(recording.unreadable_samples, "damaged sample");
    warn("damaged-recording", "{} has {} that cannot be read", recording.name, loss);
    damage.push_back(fmt::format("{} cannot be read.", loss));
  }
  if (losses.vital_packets > 0) {
    damage.emplace_back(
        "Both copies of some lines that describe the programs are lost, so names, callers and "
        "waits may be missing.");
  }
  return damage;
}

void warn_if_no_guest_ran(const RawSamples& raw, const NameSources& sources,
                          const Recording& recording) {
  const bool expects_guest = !sources.guest_bundles.empty() || sources.guest_boot.no_kaslr ||
                             !sources.guest_boot.kallsyms.empty() ||
                             !sources.guest_boot.modules.empty();
  const bool has_guest = std::ranges::any_of(raw.points, [](const CodePoint& point) {
    return point.domain == Domain::guest_kernel || point.domain == Domain::guest_user;
  });
  if (!expects_guest || has_guest) return;
  warn("no-guest-samples",
       "no sample of {} is of a guest, so the --guest flags do nothing\n  if it was made inside "
       "the guest, pass --symbols and --kallsyms instead; from the host, record with `perf kvm "
       "--host --guest record -a`, which needs hardware counters",
       recording.name);
}

}  // namespace

void NameSources::add_files_beside(const fs::path& path, const Recording& recording) {
  const std::string kallsyms = path.native() + kKallsymsEnding;
  const std::string modules = path.native() + kModulesEnding;
  if (boot.kallsyms.empty() && !recording.kallsyms.empty()) {
    boot.kallsyms_name = "the kallsyms in " + recording.name;
    boot.kallsyms = recording.kallsyms;
  }
  if (boot.kallsyms.empty() && is_file(kallsyms)) {
    boot.kallsyms_name = kallsyms;
    boot.kallsyms = Bytes(read_boot_file(kallsyms));
    try {
      if (boot.modules.empty() && is_file(modules)) boot.modules = read_module_list(modules);
    } catch (const Error& error) {
      warn("file-not-used", "{}", error.what());
    }
  }
  if (const fs::path symbols = path.native() + kSymbolsEnding; is_file(symbols)) {
    bundle_beside = std::make_shared<symbols::Bundle>(symbols::Bundle::open(symbols));
    bundles.push_back(bundle_beside.get());
  }
  jit_folders.emplace_back(path.native() + kJitFolderEnding);
  jit_folders.push_back(fs::absolute(path).parent_path());
  if (use_host && symbols::is_of_this_host(recording)) jit_folders.emplace_back("/tmp");
}

Profile make_profile(const Recording& recording, const NameSources& sources,
                     const FilterOptions& filter_options) {
  const Filter filter(filter_options, recording);
  const Strings damage = tell_of_damage(recording);
  const bool has_waits = !recording.thread_times.stretches.empty();
  if (has_waits && !filter_options.cpus.empty()) {
    note("not-recorded", "a thread that waits is on no CPU, so --cpu leaves out all waits");
  }
  SymbolFinder finder(recording, {sources.bundles, sources.use_host, sources.by_path});
  RawSamples raw = gather_samples(recording, filter, finder);
  if (raw.threads.empty() && raw.idle.samples > 0) {
    note("only-idle", "every sample of {} is of the idle task, so that is shown", recording.name);
    FilterOptions with_idle = filter_options;
    with_idle.with_idle = true;
    raw = gather_samples(recording, Filter(with_idle, recording), finder);
  }
  while (finder.end_trials()) raw = gather_samples(recording, filter, finder);
  const Event& event = filter.event();
  if (raw.threads.empty()) {
    fail("no-samples", "none of the {} in {} passes the filters\n  leave one out, or widen it",
         count_of(event.samples, "sample"), recording.name);
  }
  warn_if_no_guest_ran(raw, sources, recording);

  Profile profile{recording.name, filter.event_name(), event.counts_time,
                  recording.events.have_times()};
  const std::vector<PointName> names = name_points(raw, recording, sources, finder, profile);
  WallTime wall = has_waits ? wall_time(recording, filter, raw) : WallTime();
  profile.threads = std::move(raw.threads);
  profile.samples = std::move(raw.samples);
  std::erase_if(profile.samples,
                [](const Profile::Sample& sample) { return sample.state != ThreadState::running; });
  profile.quality.damage = damage;
  profile.quality.lost = recording.lost_samples;
  profile.quality.idle = raw.idle;
  profile.quality.other_events = filter.other_events();
  StackJoiner joiner(raw, names, recording, profile);
  joiner.account_for(profile.samples, false, event, profile.quality);
  joiner.replace_stacks(profile.samples);
  if (has_waits) add_wall_time(std::move(wall), recording, event, joiner, profile);
  if (profile.samples.empty() && !profile.has_waits()) {
    fail("no-samples", "nothing in {} passes the filters\n  leave one out, or widen it",
         recording.name);
  }
  return profile;
}

}  // namespace pack::profile
