#include "report/report.h"

#include <sys/utsname.h>

#include "base/error.h"
#include "base/log.h"
#include "report/point_names.h"

namespace pack {
namespace {

bool was_made_here(const Recording& recording) {
  utsname host{};
  return uname(&host) == 0 && recording.host_name == host.nodename &&
         recording.kernel.release == host.release;
}

// Turns stacks of points into stacks of frames, and keeps the account of what they lack.
class Assembler {
 public:
  Assembler(const Recording& recording, const Event& event, const RawStacks& raw,
            const std::vector<PointName>& names, Profile& profile)
      : recording_(recording), event_(event), raw_(raw), names_(names), profile_(profile) {}

  void assemble() {
    // Frames are numbered in an order that does not depend on how the threads shared the work.
    std::map<std::string_view, uint32_t> threads;
    for (const auto& [stack, counts] : raw_.stacks) threads[stack.thread];
    for (auto& [name, number] : threads) {
      number = profile_.add_frame({std::string(name), "", FrameKind::thread});
    }
    for (const auto& [stack, counts] : raw_.stacks) add(stack, counts, threads[stack.thread]);

    std::vector<Quality::Shortfall>& shortfalls = profile_.quality.shortfalls;
    for (const auto& [lack, samples] : lacks_)
      shortfalls.push_back({samples, lack.cause, lack.cure});
    std::ranges::stable_sort(shortfalls, std::greater(), &Quality::Shortfall::samples);
  }

 private:
  void add(const RawStack& stack, const Counts& counts, uint32_t thread) {
    Profile::Stack frames;
    const Lack* unnamed = nullptr;
    bool is_past_root = false;
    bool has_user_stack = true;
    const PointName* callee = nullptr;
    for (const uint32_t number : stack.points) {
      const CodePoint& point = raw_.points[number];
      const PointName& name = names_[number];
      // In the middle of an exec, the registers are still those of the old program.
      if (callee != nullptr && point.domain == Domain::user && !has_user_stack) break;
      const bool was_interrupted = callee != nullptr && callee->enters_kernel;
      const Profile::Stack& own =
          was_interrupted && !name.if_interrupted.empty() ? name.if_interrupted : name.frames;
      frames.insert(frames.end(), own.begin(), own.end());
      if (name.lack && unnamed == nullptr && !is_past_root) unnamed = name.lack.get();
      is_past_root = is_past_root || point.is_root;
      has_user_stack = has_user_stack && !name.leaves_program;
      callee = &name;
    }
    if (const Domain domain = raw_.points[stack.points[0]].domain; domain == Domain::guest_kernel) {
      frames.push_back(
          profile_.add_frame({"[guest kernel]", "[guest kernel]", FrameKind::guest_kernel}));
    }
    frames.push_back(thread);
    std::ranges::reverse(frames);
    profile_.add_stack(frames, counts);

    Quality& quality = profile_.quality;
    const bool is_whole = stack.gap == Gap::none || !has_user_stack;
    if (is_whole) quality.unwound += counts.samples;
    if (is_whole && unnamed == nullptr) {
      quality.unwound_and_named += counts.samples;
    } else {
      lacks_[is_whole ? *unnamed : lack_of_callers(stack)] += counts.samples;
    }
    if (stack.inferred > 0 && has_user_stack) {
      quality.inferred += counts.samples;
      quality.inferred_frames += counts.samples * stack.inferred;
    }
  }

  Lack lack_of_callers(const RawStack& stack) const {
    const CodePoint& last = raw_.points[stack.points[stack.gap_after]];
    const PointName& name = names_[stack.points[stack.gap_after]];
    if (stack.gap == Gap::not_recorded) {
      return {"the recording has no stacks",
              "record with `--call-graph dwarf`, as pack-record does"};
    }
    if (stack.gap == Gap::deferred_and_lost) {
      return {
          "the kernel deferred the user stack, and it never came: it was lost, or an exec or the "
          "end of the recording came first",
          "record without `defer`"};
    }
    if (stack.gap == Gap::copy_too_small) {
      const uint64_t size = event_.user_stack_size;
      return {fmt::format("the stack copy of {} bytes is too small", size),
              size < 32768 ? "record with `--call-graph dwarf,32768`"
              : size < 65528
                  ? "record with `--call-graph dwarf,65528`"
                  : "compile with -fno-omit-frame-pointer, and record with `--call-graph fp`"};
    }
    if (stack.gap == Gap::copy_broke_off) {
      return {
          "the kernel could copy only part of the stack: it had an untouched page, or was a "
          "signal's own",
          "`--call-graph fp` needs no copy"};
    }
    if (stack.gap == Gap::chain_too_long) {
      return {fmt::format("the kernel records only {} frames of a stack", event_.longest_chain),
              "raise the sysctl kernel.perf_event_max_stack"};
    }
    if (stack.gap == Gap::is_32_bit) {
      return {"pack cannot unwind the stack copy of a 32-bit process",
              "compile with -fno-omit-frame-pointer, and record with `--call-graph fp`"};
    }
    if (last.file == Site::kNoFile ||
        (last.binary == nullptr && stack.gap == Gap::no_way_out && name.lack)) {
      return *name.lack;
    }
    const RecordedFile& file = recording_.files[last.file];
    if (stack.gap == Gap::no_frame_pointer || file.anonymous_in) {
      return {fmt::format("no frame pointers in {}, so callers are missing",
                          file.anonymous_in ? "generated code" : file.path),
              file.anonymous_in ? "have its compiler keep them"
                                : "record with `--call-graph dwarf`, or compile it with "
                                  "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"};
    }
    if (last.binary == nullptr || last.binary->code() == nullptr) {
      return {fmt::format("only a debug file for {}, which has no unwind tables", file.path),
              "add the file itself with `pack symbols add`"};
    }
    return {fmt::format("no way to the caller from some code in {}", file.path),
            "compile it with -fasynchronous-unwind-tables"};
  }

  const Recording& recording_;
  const Event& event_;
  const RawStacks& raw_;
  const std::vector<PointName>& names_;
  Profile& profile_;
  std::map<Lack, uint64_t> lacks_;
};

}  // namespace

void NameSources::add_files_beside(const fs::path& path, const Recording& recording) {
  const std::string kallsyms = path.native() + kKallsymsEnding;
  const std::string modules = path.native() + kModulesEnding;
  if (boot.kallsyms.empty() && is_file(kallsyms)) {
    boot.kallsyms_name = kallsyms;
    boot.kallsyms = Bytes(read_boot_file(kallsyms));
    try {
      if (boot.modules.empty() && is_file(modules)) boot.modules = read_module_list(modules);
    } catch (const Error& error) {
      warn("{}", error.what());
    }
  }
  jit_folders.emplace_back(path.native() + kJitFolderEnding);
  jit_folders.push_back(fs::absolute(path).parent_path());
  if (use_host && was_made_here(recording)) jit_folders.emplace_back("/tmp");
}

Profile make_profile(const Recording& recording, const NameSources& sources,
                     const FilterOptions& filter_options) {
  const Filter filter(filter_options, recording);
  if (!recording.damage.empty()) {
    warn("{} is cut short: {}\n  its whole records are used", recording.name, recording.damage);
  }
  if (recording.unreadable_samples > 0) {
    warn("{} has {} that cannot be read", recording.name,
         count_of(recording.unreadable_samples, "damaged sample"));
  }
  SymbolFinder finder(recording, sources.bundles, sources.use_host);
  const RawStacks raw = gather_stacks(recording, filter, finder);
  const Event& event = recording.events.all()[filter.event()];
  if (raw.stacks.empty()) {
    fail("none of the {} in {} passes the filters\n  leave one out, or widen it",
         count_of(event.samples, "sample"), recording.name);
  }

  Profile profile;
  profile.name = recording.name;
  profile.event = event.name;
  profile.counts_time = event.counts_time;
  profile.duration_ns = recording.events.have_times() ? raw.last_time - raw.first_time : 0;
  profile.quality.lost = recording.lost_samples;
  const std::vector<PointName> names = name_points(raw.points, recording, sources, finder, profile);
  Assembler(recording, event, raw, names, profile).assemble();
  return profile;
}

}  // namespace pack
