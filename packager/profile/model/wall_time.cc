// Gives stacks to the time of each thread.
//
// The lengths come from the thread's switches, and nothing here changes their sum. A wait has as a
// rule its own stack. Where stacks were too costly to take them all, it shares those of the
// thread's other waits of the same state and like length, so a rare long sleep never gets the stack
// of a frequent short one. Time on a processor is shared among the samples that fell into it, which
// also makes up for samples that a late timer left out.

#include "profile/model/wall_time.h"

#include <fmt/core.h>

#include <climits>
#include <set>
#include <span>

namespace pack::profile {
namespace {

using Row = Profile::Sample;
using Rows = std::span<const Row>;

// What a thread ran after its last sample counts for that sample, unless it is more than this.
constexpr uint64_t kLongestRemainder = 50'000'000;

ThreadState state_of(const Stretch& stretch) {
  return stretch.state == kStretchRunning   ? ThreadState::running
         : stretch.state == kStretchBlocked ? ThreadState::blocked
                                            : ThreadState::preempted;
}

// Exactly, since the product of two lengths in nanoseconds soon has more than 64 bits.
uint64_t part_of(uint64_t length, uint64_t part, uint64_t whole) {
  return static_cast<uint64_t>(__uint128_t{length} * part / whole);
}

// The part of it that passes the filter, if any, and its thread.
std::optional<std::pair<Stretch, Profile::Thread>> shown_part(Stretch stretch,
                                                              const Recording& recording,
                                                              const Filter& filter) {
  Profile::Thread thread{
      std::string(thread_name(recording.timeline, stretch.pid, stretch.tid, stretch.start)),
      stretch.pid, stretch.tid};
  const uint64_t start = std::max(stretch.start, filter.times().first);
  const uint64_t end = std::min(stretch.end, filter.times().second);
  if (start >= end || !filter.takes_thread(stretch.pid, stretch.tid, thread.name)) {
    return std::nullopt;
  }
  stretch.length = part_of(stretch.length, end - start, stretch.end - stretch.start);
  stretch.is_open = stretch.is_open && end == stretch.end;
  stretch.start = start;
  stretch.end = end;
  return stretch.length > 0 ? std::optional(std::pair(stretch, thread)) : std::nullopt;
}

Rows between(Rows rows, uint64_t start, uint64_t end) {
  const auto first = std::ranges::lower_bound(rows, start, {}, &Row::time);
  return {first, std::ranges::upper_bound(first, rows.end(), end, {}, &Row::time)};
}

// Those in that time, or else the nearest.
Rows in_or_near(Rows rows, uint64_t start, uint64_t end) {
  const Rows inside = between(rows, start, end);
  if (!inside.empty() || rows.empty()) return inside;
  const auto later = static_cast<size_t>(inside.data() - rows.data());
  const bool takes_earlier =
      later == rows.size() || (later > 0 && start - rows[later - 1].time < rows[later].time - end);
  return rows.subspan(takes_earlier ? later - 1 : later, 1);
}

class Weaver {
 public:
  Weaver(const Recording& recording, const Filter& filter, const RawSamples& raw)
      : recording_(recording), filter_(filter), threads_(raw.threads), stacks_(raw.stacks) {
    // Samples of page faults, say, tell nothing of where the time went.
    const bool follows_time = filter.event().counts_time || contains(filter.event_name(), "cycles");
    for (const Row& row : raw.samples) {
      const uint32_t tid = threads_[row.thread].tid;
      if (row.state != ThreadState::running) wait_stacks_[tid].push_back(row);
      if (row.state == ThreadState::running && follows_time) samples_[tid].push_back(row);
    }
  }

  WallTime weave() {
    std::span<const Stretch> rest = recording_.thread_times.stretches;
    while (!rest.empty()) {
      const auto end = std::ranges::upper_bound(rest, rest[0].tid, {}, &Stretch::tid);
      const std::span<const Stretch> own(rest.begin(), end);
      add_running(own);
      add_waits(own);
      rest = rest.subspan(own.size());
    }
    std::ranges::sort(rows_);
    return {std::move(rows_), remarks()};
  }

 private:
  // The stacks of some waits, in the order of their start, and again with their length for a time.
  struct Lent {
    std::vector<Row> by_start;
    std::vector<Row> by_length;
  };
  // By state and class.
  using Lenders = std::map<std::pair<StretchState, unsigned>, Lent>;

  uint32_t index_of(const Profile::Thread& thread) const {
    return static_cast<uint32_t>(std::ranges::lower_bound(threads_, thread) - threads_.begin());
  }

  // Adds a row for each of `among`, by its weight, which together weigh exactly `length`.
  void share_out(uint64_t length, Rows among, const auto& row_like) {
    long double whole = 0;
    for (const Row& row : among) whole += row.weight;
    long double so_far = 0;
    uint64_t given = 0;
    for (const Row& like : among) {
      so_far += like.weight;
      const uint64_t due =
          &like == &among.back() ? length : static_cast<uint64_t>(so_far / whole * length);
      if (due <= given) continue;
      rows_.push_back(row_like(like));
      rows_.back().weight = due - std::exchange(given, due);
    }
  }

  void add_running(std::span<const Stretch> stretches) {
    Rows unused = samples_[stretches[0].tid];
    const size_t first_row = rows_.size();
    Row owed{.stack = kNoStack};
    for (const Stretch& whole : stretches) {
      if (whole.state != kStretchRunning) continue;
      const auto shown = shown_part(whole, recording_, filter_);
      if (!shown) continue;
      const auto& [stretch, thread] = *shown;
      owed = {stretch.start, index_of(thread), kNoStack, owed.weight + stretch.length};
      const Rows inside = between(unused, stretch.start, stretch.end);
      if (inside.empty()) continue;
      share_out(std::exchange(owed.weight, 0), inside, std::identity());
      unused = {inside.end(), unused.end()};
    }
    if (rows_.size() > first_row && owed.weight <= kLongestRemainder) {
      rows_.back().weight += owed.weight;
    } else if (owed.weight > 0) {
      rows_.push_back(owed);
    }
  }

  const Row* own_stack(const Stretch& wait) {
    if (!wait.stack_from) return nullptr;
    const Rows found = between(wait_stacks_[wait.tid], *wait.stack_from, wait.start);
    return found.empty() ? nullptr : &found.back();
  }

  // Taking its stack makes a wait longer, so the next class may have what this one lacks. How long
  // a thread stays preempted is mostly the doing of others, so there any class is better than none.
  static Rows lenders_for(const Stretch& wait, const Lenders& lenders) {
    const unsigned own = class_of_wait(wait.length / wait.count);
    const Lent* best = nullptr;
    unsigned nearest = UINT_MAX;
    for (const auto& [kind, lent] : lenders) {
      const auto [state, other] = kind;
      const unsigned distance = std::max(own, other) - std::min(own, other);
      const bool is_alike = distance == 0 || (other == own + 1 && other < kPooledClasses) ||
                            state == kStretchPreempted;
      if (state != wait.state || !is_alike || distance >= nearest) continue;
      nearest = distance;
      best = &lent;
    }
    if (best == nullptr) return {};
    return wait.is_pooled ? in_or_near(best->by_start, wait.start, wait.end)
                          : in_or_near(best->by_length, wait.length, wait.length).first(1);
  }

  void add_waits(std::span<const Stretch> stretches) {
    Lenders lenders;
    for (const Stretch& wait : stretches) {
      if (const Row* own = own_stack(wait)) {
        Lent& lent = lenders[{wait.state, class_of_wait(wait.length)}];
        lent.by_start.push_back({wait.start, 0, own->stack, 1});
        lent.by_length.push_back({wait.length, 0, own->stack, 1});
      }
    }
    for (auto& [kind, lent] : lenders) std::ranges::sort(lent.by_length);
    for (const Stretch& whole : stretches) {
      if (whole.state == kStretchRunning) continue;
      const auto shown = shown_part(whole, recording_, filter_);
      if (!shown) continue;
      const Stretch& wait = shown->first;
      Row row{wait.start,  index_of(shown->second), kNoStack,
              wait.length, state_of(wait),          wait.is_pooled};
      waits_ += {wait.count, wait.length};
      if (wait.is_open) open_ += {1, wait.length};
      const Row* own = own_stack(whole);
      const Rows alike = own != nullptr ? Rows(own, 1) : lenders_for(whole, lenders);
      if (own == nullptr) (alike.empty() ? unsampled_ : estimated_) += {wait.count, wait.length};
      if (own != nullptr && stacks_[own->stack].is_snapshot) from_proc_ += {1, wait.length};
      if (alike.empty()) {
        rows_.push_back(row);
        continue;
      }
      share_out(wait.length, alike, [&](const Row& like) {
        row.stack = like.stack;
        if (wait.is_pooled) row.time = std::clamp(like.time, wait.start, wait.end);
        return row;
      });
    }
  }

  std::string told(const Amount& part) const {
    const double share =
        100.0 * static_cast<double>(part.weight) / static_cast<double>(waits_.weight);
    return fmt::format("{} ({} of the waiting)", count_of(part.samples, "wait"),
                       share < 0.1 ? "<0.1%" : fmt::format("{:.1f}%", share));
  }

  Strings remarks() const {
    Strings said;
    if (estimated_.samples + unsampled_.samples > 0) {
      said.push_back(fmt::format(
          "Stacks were sampled: {} of {} have their own, and the length of every one is counted.",
          waits_.samples - estimated_.samples - unsampled_.samples,
          count_of(waits_.samples, "wait")));
    }
    if (estimated_.samples > 0) {
      said.push_back(
          fmt::format("For {}, the stacks are those of the same thread's waits of like length.",
                      told(estimated_)));
    }
    if (from_proc_.samples > 0) {
      said.push_back(fmt::format("For {}, the stack was read from /proc, and has no kernel frames.",
                                 told(from_proc_)));
    }
    if (open_.samples > 0) {
      said.push_back(fmt::format("{} had not ended when the recording did, and {} up to then.",
                                 told(open_), open_.samples == 1 ? "counts" : "count"));
    }
    return said;
  }

  const Recording& recording_;
  const Filter& filter_;
  const std::vector<Profile::Thread>& threads_;
  const std::vector<RawStack>& stacks_;
  // By thread, in the order of time.
  std::map<uint32_t, std::vector<Row>> samples_;
  std::map<uint32_t, std::vector<Row>> wait_stacks_;
  std::vector<Row> rows_;
  // Each counts waits, and weighs their length.
  Amount waits_;
  Amount estimated_;
  Amount unsampled_;
  Amount from_proc_;
  Amount open_;
};

}  // namespace

std::vector<Profile::Thread> threads_with_times(const Recording& recording, const Filter& filter) {
  std::set<Profile::Thread> threads;
  for (const Stretch& stretch : recording.thread_times.stretches) {
    if (const auto shown = shown_part(stretch, recording, filter)) threads.insert(shown->second);
  }
  return {threads.begin(), threads.end()};
}

WallTime wall_time(const Recording& recording, const Filter& filter, const RawSamples& raw) {
  return Weaver(recording, filter, raw).weave();
}

}  // namespace pack::profile
