#include "profile/model/raw_samples.h"

#include <numeric>

#include "base/parallel.h"
#include "profile/model/interner.h"
#include "profile/model/wall_time.h"

namespace pack::profile {
namespace {

uint64_t weight_of(const Sample& sample) {
  return std::max<uint64_t>(sample.period, 1);
}

// The memory of a BPF program is used again, so the time decides which one a sample is in.
AddressSpace generated_kernel_code(const RecordedKernel& kernel) {
  std::vector<Mapping> parts;
  parts.reserve(kernel.generated.size());
  for (const RecordedKernel::Part& part : kernel.generated) {
    parts.push_back({part.start, part.end, 0, parts.size(), part.time});
  }
  std::ranges::stable_sort(parts, {}, &Mapping::time);
  AddressSpace space;
  for (const Mapping& part : parts) space.add(part);
  return space;
}

// What one thread has seen, in tables of its own.
class Tally {
 public:
  Tally(const Recording& recording, SymbolFinder& finder, const AddressSpace& generated)
      : recording_(recording),
        finder_(finder),
        unwinder_(recording, [&finder](size_t file) { return finder.guide_of(file); }),
        generated_(generated) {}

  void add(const Sample& sample, std::string_view thread, ThreadState state) {
    stack_.points.clear();
    stack_.gap = Gap::none;
    stack_.gap_after = stack_.inferred = 0;
    // A guest's sample can carry the stack of the host's thread, which did not call that code.
    const bool is_own = sample.domain == Domain::user || sample.domain == Domain::kernel;
    sample.for_each_caller([&](Domain domain, uint64_t address, bool is_first) {
      if (domain != Domain::user && (is_own || domain == sample.domain)) {
        add_unmapped(domain, address, !is_first, sample.time);
      }
    });
    if (stack_.points.empty() && sample.domain != Domain::user) {
      add_unmapped(sample.domain, sample.address, false, sample.time);
    }
    if (is_own) add_user_part(unwinder_.unwind(sample), sample.pid);
    stack_.is_snapshot = sample.event == recording_.snapshot_event;
    if (stack_.is_snapshot && stack_.gap == Gap::no_way_out) stack_.gap = Gap::few_registers;
    seen.samples.push_back({sample.time,
                            threads_.index_of({std::string(thread), sample.pid, sample.tid},
                                              hash_of_items(thread) + sample.tid),
                            stacks_.index_of(stack_, hash_of_items(stack_.points)),
                            weight_of(sample), state});
  }

  const std::deque<Site>& sites() const { return unwinder_.sites(); }

  RawSamples seen;

 private:
  void add_unmapped(Domain domain, uint64_t address, bool is_return, uint64_t time) {
    const bool has_names = domain == Domain::kernel || domain == Domain::guest_kernel;
    const Mapping* part = domain == Domain::kernel ? generated_.find(address, time) : nullptr;
    add_point({domain, part != nullptr ? part->file : Site::kNoFile, nullptr,
               has_names ? address : 0, is_return});
  }

  uint32_t add_point(const CodePoint& point) {
    const std::array<uint64_t, 3> key{point.address, point.file, point.pid};
    return stack_.points.emplace_back(points_.index_of(point, hash_of_items(key)));
  }

  void try_calls(const UserStack& user) {
    for (size_t i = 1; i < user.sites.size() && user.gap != Gap::no_frame_pointer; ++i) {
      const Site& caller = *user.sites[i];
      if (caller.guide != nullptr && finder_.is_on_trial(caller.file) &&
          !caller.may_have_called(*user.sites[i - 1])) {
        finder_.refute(caller.file);
      }
    }
  }

  void add_user_part(const UserStack& user, uint32_t pid) {
    try_calls(user);
    stack_.gap = user.gap;
    stack_.gap_after =
        user.sites.empty() ? 0 : static_cast<uint32_t>(stack_.points.size()) + user.gap_after;
    stack_.inferred = user.inferred;
    point_of_site_.resize(unwinder_.sites().size());
    for (const Site* site : user.sites) {
      std::optional<uint32_t>& known = point_of_site_[site->number];
      if (site->file != Site::kNoFile && recording_.files[site->file].anonymous_in) {
        add_point({.file = site->file, .address = site->facts.address, .pid = pid});
      } else if (known) {
        stack_.points.push_back(*known);
      } else {
        known = add_point({Domain::user, site->file, site->guide ? &site->guide->binary() : nullptr,
                           site->facts.address, false, site->facts.is_root});
      }
    }
  }

  const Recording& recording_;
  SymbolFinder& finder_;
  Unwinder unwinder_;
  const AddressSpace& generated_;
  std::vector<std::optional<uint32_t>> point_of_site_;
  Interner<CodePoint> points_{seen.points};
  Interner<RawStack> stacks_{seen.stacks};
  Interner<Profile::Thread> threads_{seen.threads};
  RawStack stack_;
};

// Returns the index that the first of `more` gets.
template <typename Value>
uint32_t append(std::vector<Value>& table, std::vector<Value>& more) {
  const auto start = static_cast<uint32_t>(table.size());
  std::ranges::move(more, std::back_inserter(table));
  return start;
}

// Sorts a table and drops its repeats. Returns the new index for each old one.
template <typename Value>
std::vector<uint32_t> sort_table(std::vector<Value>& table) {
  std::vector<Value> old = std::exchange(table, {});
  std::vector<uint32_t> order(old.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return old[a] < old[b]; });
  std::vector<uint32_t> indexes(old.size());
  for (const uint32_t i : order) {
    if (table.empty() || table.back() != old[i]) table.push_back(std::move(old[i]));
    indexes[i] = static_cast<uint32_t>(table.size() - 1);
  }
  return indexes;
}

}  // namespace

std::string_view thread_name(const Timeline& timeline, uint32_t pid, uint32_t tid, uint64_t time) {
  for (const uint32_t id : {tid, pid}) {
    if (const std::string* name = timeline.thread_name(id, time)) return *name;
  }
  return pid == 0 ? "swapper" : "[unknown]";
}

RawSamples gather_samples(const Recording& recording, const Filter& filter, SymbolFinder& finder) {
  std::deque<Tally> tallies;
  const AddressSpace generated = generated_kernel_code(recording.kernel);
  for (unsigned i = 0; i < jobs(); ++i) tallies.emplace_back(recording, finder, generated);
  const bool has_waits = !recording.thread_times.stretches.empty();
  recording.for_each_sample(tallies.size(), [&](size_t worker, const Sample& sample) {
    const std::string_view thread =
        thread_name(recording.timeline, sample.pid, sample.tid, sample.time);
    // A wait that --time lets through may have begun, and left its stack, before that time.
    if (has_waits && recording.events.all()[sample.event].is_of_switches && sample.tid != 0 &&
        filter.takes_thread(sample.pid, sample.tid, thread)) {
      tallies[worker].add(sample, thread, ThreadState::blocked);
    }
    if (!filter.takes(sample, thread)) return;
    if (filter.skips_as_idle(sample)) {
      tallies[worker].seen.idle += {1, weight_of(sample)};
    } else {
      tallies[worker].add(sample, thread, ThreadState::running);
    }
  });

  RawSamples all;
  for (; !tallies.empty(); tallies.pop_front()) {
    RawSamples& seen = tallies.front().seen;
    for (const Site& site : tallies.front().sites()) finder.weigh(site);
    all.idle += seen.idle;
    const uint32_t first_point = append(all.points, seen.points);
    for (RawStack& stack : seen.stacks) {
      for (uint32_t& point : stack.points) point += first_point;
    }
    const uint32_t first_stack = append(all.stacks, seen.stacks);
    const uint32_t first_thread = append(all.threads, seen.threads);
    for (Profile::Sample sample : seen.samples) {
      sample.thread += first_thread;
      sample.stack += first_stack;
      all.samples.push_back(sample);
    }
  }
  std::vector<Profile::Thread> with_times = threads_with_times(recording, filter);
  append(all.threads, with_times);

  // Sorting leaves no trace of how the threads shared the work.
  const std::vector<uint32_t> points = sort_table(all.points);
  for (RawStack& stack : all.stacks) {
    for (uint32_t& point : stack.points) point = points[point];
  }
  const std::vector<uint32_t> stacks = sort_table(all.stacks);
  const std::vector<uint32_t> threads = sort_table(all.threads);
  for (Profile::Sample& sample : all.samples) {
    sample.thread = threads[sample.thread];
    sample.stack = stacks[sample.stack];
  }
  std::ranges::sort(all.samples);
  return all;
}

}  // namespace pack::profile
