#pragma once

#include "profile/model/raw_samples.h"

namespace pack::profile {

// In place of a stack, for time that has none.
constexpr uint32_t kNoStack = UINT32_MAX;

// All the time of the threads that pass a filter.
struct WallTime {
  // In the order of time, with the stacks and threads of the `RawSamples`.
  std::vector<Profile::Sample> rows;
  // Of the waits.
  std::vector<std::string> remarks;
};

// The threads that those rows will need.
std::vector<Profile::Thread> threads_with_times(const Recording& recording, const Filter& filter);
// The switches give the lengths, and `raw` the stacks.
WallTime wall_time(const Recording& recording, const Filter& filter, const RawSamples& raw);

}  // namespace pack::profile
