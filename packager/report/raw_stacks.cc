#include "report/raw_stacks.h"

#include <unordered_map>

#include "base/parallel.h"

namespace pack {
namespace {

struct StackHash {
  size_t operator()(const RawStack& stack) const {
    const std::hash<std::string_view> hash;
    return hash(stack.thread) ^ hash({reinterpret_cast<const char*>(stack.points.data()),
                                      stack.points.size() * sizeof(uint32_t)});
  }
};

struct PointHash {
  size_t operator()(const CodePoint& point) const { return point.address; }
};

std::string_view thread_name(const Timeline& timeline, const Sample& sample) {
  for (const uint32_t id : {sample.tid, sample.pid}) {
    if (const std::string* name = timeline.thread_name(id, sample.time)) return *name;
  }
  return sample.pid == 0 ? "swapper" : "[unknown]";
}

// What one thread has seen, with numbers of its own for the points.
class Tally {
 public:
  Tally(const Recording& recording, SymbolFinder& finder)
      : recording_(recording),
        unwinder_(recording, [&finder](size_t file) { return finder.guide_of(file); }) {
    std::vector<RangeMap<size_t>::Range> parts;
    parts.reserve(recording.kernel.generated.size());
    for (const RecordedKernel::Part& part : recording.kernel.generated) {
      parts.push_back({part.start, part.end, parts.size()});
    }
    generated_ = RangeMap<size_t>(std::move(parts));
  }

  void add(const Sample& sample, std::string_view thread) {
    stack_.thread = thread;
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
    stacks[stack_] += {1, sample.period};
    first_time = std::min(first_time, sample.time);
    last_time = std::max(last_time, sample.time);
  }

  std::vector<CodePoint> points;
  std::unordered_map<RawStack, Counts, StackHash> stacks;
  uint64_t first_time = UINT64_MAX;
  uint64_t last_time = 0;

 private:
  static constexpr uint32_t kUnnumbered = UINT32_MAX;

  uint32_t number(const CodePoint& point) {
    points.push_back(point);
    return static_cast<uint32_t>(points.size() - 1);
  }

  // The memory of a BPF program is used again, so the time decides.
  size_t generated_at(uint64_t address, uint64_t time) const {
    const std::vector<RecordedKernel::Part>& parts = recording_.kernel.generated;
    size_t latest = Site::kNoFile;
    generated_.for_each_at(address, [&](const auto& range) {
      const uint64_t made = parts[range.value].time;
      if (made <= time && (latest == Site::kNoFile || made > parts[latest].time)) {
        latest = range.value;
      }
      return true;
    });
    return latest;
  }

  void add_unmapped(Domain domain, uint64_t address, bool is_return, uint64_t time) {
    const bool has_names = domain == Domain::kernel || domain == Domain::guest_kernel;
    add_point({domain, domain == Domain::kernel ? generated_at(address, time) : Site::kNoFile,
               nullptr, has_names ? address : 0, is_return});
  }

  void add_point(const CodePoint& point) {
    const auto [known, is_new] = point_numbers_.try_emplace(point);
    if (is_new) known->second = number(point);
    stack_.points.push_back(known->second);
  }

  void add_user_part(const UserStack& user, uint32_t pid) {
    stack_.gap = user.gap;
    stack_.gap_after =
        user.sites.empty() ? 0 : static_cast<uint32_t>(stack_.points.size()) + user.gap_after;
    stack_.inferred = user.inferred;
    site_numbers_.resize(unwinder_.sites().size(), kUnnumbered);
    for (const Site* site : user.sites) {
      if (site->file != Site::kNoFile && recording_.files[site->file].anonymous_in) {
        add_point({.file = site->file, .address = site->facts.address, .pid = pid});
        continue;
      }
      uint32_t& known = site_numbers_[site->number];
      if (known == kUnnumbered) {
        known = number({Domain::user, site->file, site->guide ? &site->guide->binary() : nullptr,
                        site->facts.address, false, site->facts.is_root});
      }
      stack_.points.push_back(known);
    }
  }

  const Recording& recording_;
  Unwinder unwinder_;
  RangeMap<size_t> generated_;
  std::unordered_map<CodePoint, uint32_t, PointHash> point_numbers_;
  std::vector<uint32_t> site_numbers_;
  RawStack stack_;
};

}  // namespace

RawStacks gather_stacks(const Recording& recording, const Filter& filter, SymbolFinder& finder) {
  std::deque<Tally> tallies;
  for (unsigned i = 0; i < jobs(); ++i) tallies.emplace_back(recording, finder);
  recording.for_each_sample(tallies.size(), [&](size_t worker, const Sample& sample) {
    const std::string_view thread = thread_name(recording.timeline, sample);
    if (filter.takes(sample, thread)) tallies[worker].add(sample, thread);
  });

  RawStacks all;
  for (const Tally& tally : tallies) {
    all.points.insert(all.points.end(), tally.points.begin(), tally.points.end());
    all.first_time = std::min(all.first_time, tally.first_time);
    all.last_time = std::max(all.last_time, tally.last_time);
  }
  std::ranges::sort(all.points);
  all.points.erase(std::unique(all.points.begin(), all.points.end()), all.points.end());
  for (Tally& tally : tallies) {
    std::vector<uint32_t> numbers;
    numbers.reserve(tally.points.size());
    for (const CodePoint& point : tally.points) {
      numbers.push_back(
          static_cast<uint32_t>(std::ranges::lower_bound(all.points, point) - all.points.begin()));
    }
    while (!tally.stacks.empty()) {
      auto entry = tally.stacks.extract(tally.stacks.begin());
      for (uint32_t& point : entry.key().points) point = numbers[point];
      all.stacks.emplace_back(std::move(entry.key()), entry.mapped());
    }
  }
  return all;
}

}  // namespace pack
