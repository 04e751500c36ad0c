#include "formats/perfdata/group_counts.h"

#include <algorithm>
#include <utility>

namespace pack::inline formats {

void GroupCounts::add(const Events& events, const Sample& sample, uint64_t ordinal) {
  const uint32_t thread = events.all()[sample.taken_by].is_inherited ? sample.tid : 0;
  for (const auto& [id, value] : events.counters_of(sample)) {
    readings_.push_back({id, thread, sample.time, ordinal, value});
  }
}

void GroupCounts::settle(Events& events) {
  std::ranges::sort(readings_);
  Reading last;
  for (const Reading& reading : std::exchange(readings_, {})) {
    // A counter that goes back is that of a new thread with an old number.
    const bool goes_on =
        reading.id == last.id && reading.thread == last.thread && reading.value >= last.value;
    const uint64_t period = reading.value - (goes_on ? last.value : 0);
    last = reading;
    const std::optional<size_t> event = events.with_id(reading.id);
    if (!event || period == 0) continue;
    gains_.push_back({reading.ordinal, *event, period});
    events.count(*event);
  }
  std::ranges::stable_sort(gains_, {}, &Gain::ordinal);
}

std::span<const GroupCounts::Gain> GroupCounts::gains_of(uint64_t ordinal) const {
  return std::ranges::equal_range(gains_, ordinal, {}, &Gain::ordinal);
}

}  // namespace pack::inline formats
