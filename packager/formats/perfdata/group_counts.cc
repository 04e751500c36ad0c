#include "formats/perfdata/group_counts.h"

#include <algorithm>
#include <array>
#include <utility>

namespace pack::inline formats {

void GroupCounts::take_id_index(std::string_view body) {
  // An id, a ring, a processor and a thread.
  using Entry = std::array<int64_t, 4>;
  const uint64_t count =
      std::min<uint64_t>(load_le<uint64_t>(body, 0), body.size() / sizeof(Entry));
  for (uint64_t i = 0; i < count; ++i) {
    const auto entry = load_le<Entry>(body, 8 + i * sizeof(Entry));
    if (static_cast<int32_t>(entry[3]) == -1)
      ids_of_processors_.insert(static_cast<uint64_t>(entry[0]));
  }
}

void GroupCounts::add(const Events& events, const Sample& sample, uint64_t ordinal) {
  const uint32_t thread = events.all()[sample.taken_by].is_inherited ? sample.tid : 0;
  for (const auto& [id, value] : events.counters_of(sample)) {
    readings_.push_back(
        {id, ids_of_processors_.contains(id) ? 0 : thread, sample.time, ordinal, value});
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
