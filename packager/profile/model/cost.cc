// How well a recording knows its own cost.
//
// Samples are not independent events, so the square root of their number says too much: a clock
// that ticks every 5 ms measures a second of work to within 5 ms, and not 70. What is uncertain is
// the part of a period at each end of a stretch that a counter ran for.
//
// A guest's clock also runs while its host runs something else, which on a busy host doubles the
// samples of the same work. A tick that falls into such a stall comes late, while the next one
// keeps its time, so the two are closer than the period. Such pairs miss the stalls after which the
// next tick was late too: between one and two samples are spurious for each pair. But a thread has
// a counter on each processor, and the kernel swaps those of threads that take turns, so a pair may
// also stand for none. Whatever the number is, it is taken to be the same in both recordings, so
// equal stalls cancel out.

#include "profile/model/cost.h"

#include <cmath>
#include <set>
#include <utility>

#include "base/parallel.h"

namespace pack::profile {
namespace {

// A gap between ticks that differs from the period by more than this part of it is no jitter.
constexpr double kJitter = 0.1;
// At two spurious samples for each, more would leave no work at all.
constexpr double kMostLate = 0.45;
// No two runs start and end alike. The standard deviation of that, in samples and for waits.
constexpr double kLeastSamples = 3;
constexpr double kLeastNanoseconds = 15e6;

double real(uint64_t number) {
  return static_cast<double>(number);
}

struct Tick {
  uint32_t tid = 0;
  uint32_t cpu = 0;
  uint64_t time = 0;
  uint64_t period = 0;
  auto operator<=>(const Tick&) const = default;
};

// Those of the profile's threads and times, with each counter's together.
std::vector<Tick> ticks_of(const Recording& recording, size_t event, const Profile& profile) {
  std::set<uint32_t> tids;
  for (const Profile::Thread& thread : profile.threads) tids.insert(thread.tid);
  std::vector<std::vector<Tick>> found(jobs());
  recording.for_each_sample(found.size(), [&](size_t worker, const Sample& sample) {
    if (sample.event == event && tids.contains(sample.tid) &&
        profile.samples[0].time <= sample.time && sample.time <= profile.samples.back().time) {
      found[worker].push_back({sample.tid, sample.cpu, sample.time, sample.period});
    }
  });
  std::vector<Tick> ticks;
  for (const std::vector<Tick>& some : found) ticks.insert(ticks.end(), some.begin(), some.end());
  std::ranges::sort(ticks);
  return ticks;
}

// Programs that run one after the other, as in a script, do not.
bool take_turns(std::vector<Tick> ticks) {
  std::ranges::sort(ticks, {}, [](const Tick& tick) { return std::pair(tick.cpu, tick.time); });
  std::set<std::pair<uint32_t, uint32_t>> counters;
  size_t turns = 0;
  for (size_t i = 0; i < ticks.size(); ++i) {
    counters.emplace(ticks[i].tid, ticks[i].cpu);
    if (i > 0 && ticks[i].tid != ticks[i - 1].tid) ++turns;
  }
  return turns > 2 * counters.size();
}

void count_late(const std::vector<Tick>& ticks, Sampling& sampling) {
  const auto periods_before = [&](size_t i) {
    const bool is_first =
        i == 0 || ticks[i].tid != ticks[i - 1].tid || ticks[i].cpu != ticks[i - 1].cpu;
    return is_first ? 1
                    : real(ticks[i].time - ticks[i - 1].time) /
                          real(std::max<uint64_t>(ticks[i].period, 1));
  };
  sampling.ticks = ticks.size();
  for (size_t i = 1; i < ticks.size(); ++i) {
    if (periods_before(i) >= 1 - kJitter) continue;
    sampling.late_share += 1 / real(ticks.size());
    sampling.stalled_ns +=
        static_cast<uint64_t>(std::max(periods_before(i - 1) - 1, 0.0) * real(ticks[i].period));
  }
}

// Each thread ends somewhere in a period, and that part of it is in no sample.
double variance_of_whole_counters(const Profile& profile) {
  std::map<uint32_t, double> last_periods;
  for (const Profile::Sample& sample : profile.samples) {
    last_periods[profile.threads[sample.thread].tid] = real(sample.weight - 1);
  }
  double variance = 0;
  for (const auto& [tid, period] : last_periods) variance += period * period;
  return variance;
}

// A stretch of ticks is off by less than one. A tick on its own may have caught a moment's work by
// chance, and so may every sample of an event that is no clock, unless each event is sampled.
double variance_of_stretches(const Profile& profile) {
  std::vector<std::optional<uint64_t>> last_times(profile.threads.size());
  double variance = 0;
  for (const Profile::Sample& sample : profile.samples) {
    const std::optional<uint64_t> last = std::exchange(last_times[sample.thread], sample.time);
    const bool goes_on = profile.counts_time && profile.has_times && last &&
                         real(sample.time - *last) < (1 + kJitter) * real(sample.weight);
    if (!goes_on) variance += real(sample.weight) * real(sample.weight - 1);
  }
  return variance;
}

Cost cost_of(const Profile& profile, const Sampling& sampling) {
  const Amount all = profile.total();
  // Waits and the time between them are measured, and not sampled.
  if (profile.view != View::cpu) return {real(all.weight), 1, kDeviations * kLeastNanoseconds};
  const bool is_whole = sampling.follows_threads && sampling.samples == all.samples;
  const double variance =
      (is_whole ? variance_of_whole_counters(profile) : variance_of_stretches(profile)) +
      std::pow(kLeastSamples * real(all.weight) / real(all.samples), 2);
  return {real(all.weight), 1, kDeviations * std::sqrt(variance)};
}

double doubt_from_losses(const Profile& profile, const Sampling& sampling) {
  return std::log1p(real(sampling.lost_samples) / real(profile.samples.size()));
}

void allow_for_stalls(CostRatio& costs, const Sampling& later, const Sampling& earlier) {
  // Spurious samples for each late one.
  const double fewest = later.counters_may_change || earlier.counters_may_change ? 0 : 1;
  const double most = 2;
  const auto work_in = [](const Sampling& sampling, double spurious) {
    return 1 - spurious * std::min(sampling.late_share, kMostLate);
  };
  const auto log_ratio = [&](double spurious) {
    return std::log(work_in(later, spurious) / work_in(earlier, spurious));
  };
  // Which stalls are seen is chance too.
  const auto noise_of = [&](const Sampling& sampling) {
    const double spurious = (fewest + most) / 2;
    const double share = sampling.late_share;
    return kDeviations * spurious *
           std::sqrt(share * (1 - share) / real(std::max<uint64_t>(sampling.ticks, 1))) /
           work_in(sampling, spurious);
  };
  const double shift = (log_ratio(fewest) + log_ratio(most)) / 2;
  Cost& stalled = shift < 0 ? costs.after : costs.before;
  stalled.correction = std::exp(-std::abs(shift));
  stalled.value *= stalled.correction;
  stalled.noise *= stalled.correction;
  costs.stalls = std::abs(log_ratio(most) - shift) +
                 std::hypot(costs.chance, noise_of(later), noise_of(earlier)) - costs.chance;
}

}  // namespace

Sampling sampling_of(const Recording& recording, const Profile& profile) {
  const bool lacks_notes = recording.text_losses.vital_packets > 0;
  Sampling sampling{.is_cut_short = !recording.damage.empty(),
                    .lacks_processors = !recording.unsampled_processors.empty(),
                    .lost_samples = recording.lost_samples + recording.unreadable_samples +
                                    recording.text_losses.samples,
                    .has_lost_switches = recording.thread_times.lost_switches > 0 || lacks_notes,
                    .arch = recording.arch,
                    .processor = recording.processor};
  const std::vector<Event>& events = recording.events.all();
  for (size_t i = 0; i < events.size() && !profile.samples.empty(); ++i) {
    const Event& event = events[i];
    if (event.name != profile.event && event.typed_name() != profile.event) continue;
    // perf notes each sample's processor whenever it counts by processor.
    sampling.follows_threads = event.starts_at_exec || !event.has_cpu;
    sampling.samples += event.samples;
    if (event.counts_time && profile.has_times) {
      const std::vector<Tick> ticks = ticks_of(recording, i, profile);
      count_late(ticks, sampling);
      sampling.counters_may_change = !event.has_cpu || (event.is_inherited && take_turns(ticks));
    }
  }
  return sampling;
}

CostRatio compare_costs(const Profile& later, const Sampling& of_later, const Profile& earlier,
                        const Sampling& of_earlier) {
  CostRatio costs{cost_of(earlier, of_earlier), cost_of(later, of_later)};
  costs.chance =
      std::hypot(costs.before.noise / costs.before.value, costs.after.noise / costs.after.value);
  if (later.view == View::cpu) {
    costs.losses = doubt_from_losses(later, of_later) + doubt_from_losses(earlier, of_earlier);
    allow_for_stalls(costs, of_later, of_earlier);
  } else {
    // A stall is part of the time that passed, and cannot be taken out. About half of it is seen.
    costs.stalls = 2 * std::abs(real(of_later.stalled_ns) / costs.after.value -
                                real(of_earlier.stalled_ns) / costs.before.value);
  }
  return costs;
}

}  // namespace pack::profile
