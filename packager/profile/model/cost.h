#pragma once

#include "formats/perfdata/recording.h"
#include "profile/model/profile.h"

namespace pack::profile {

// What a recording says of how it was sampled, beyond what a Profile keeps.
struct Sampling {
  // A counter goes with each thread, and keeps what is left of its period while the thread is off
  // its processor. The samples of such counters add up to all but their last periods.
  bool follows_threads = false;
  // How many samples the event has before any filter.
  uint64_t samples = 0;
  // Of so many `ticks` of a clock, the share that the next one followed too soon, from 0 to 1; and
  // for how long the machine seems to have stood still before them.
  uint64_t ticks = 0;
  double late_share = 0;
  uint64_t stalled_ns = 0;
  // A thread may have changed counters between two ticks, which looks the same.
  bool counters_may_change = false;
  bool is_cut_short = false;
  bool lacks_processors = false;
  // Samples that the kernel dropped, or that were damaged on their way.
  uint64_t lost_samples = 0;
  // Each may have cost a wait of any length.
  bool has_lost_switches = false;
  std::optional<Arch> arch{};
  std::string processor{};
};
// `profile` is what make_profile made of it.
Sampling sampling_of(const Recording& recording, const Profile& profile);

// What the samples of a view add up to, in the unit of their weights.
struct Cost {
  double value = 0;
  // What turned the sum of the weights into that, by leaving out stalls that the other lacks.
  double correction = 1;
  // How far it may be off by chance.
  double noise = 0;
};

// The costs of two profiles, and how far their ratio may be off. Doubts are natural logarithms, so
// a small one is a part of the ratio.
struct CostRatio {
  Cost before;
  Cost after;
  double chance = 0;
  double stalls = 0;
  double losses = 0;

  double doubt() const { return chance + stalls + losses; }
};
CostRatio compare_costs(const Profile& later, const Sampling& of_later, const Profile& earlier,
                        const Sampling& of_earlier);

// Noise is this many standard deviations.
constexpr double kDeviations = 3;

}  // namespace pack::profile
