#pragma once

#include <set>
#include <span>
#include <vector>

#include "formats/perfdata/events.h"

namespace pack::inline formats {

// In a sampling group only the leader takes samples, and each of them holds every member's
// counter. What a counter has gained since the last time is a sample of that member.
class GroupCounts {
 public:
  struct Gain {
    // Of the record that it came with.
    uint64_t ordinal = 0;
    size_t event = 0;
    uint64_t period = 0;
  };

  // The body of a PERF_RECORD_ID_INDEX, which says what each counter was opened on.
  void take_id_index(std::string_view body);
  void add(const Events& events, const Sample& sample, uint64_t ordinal);
  // After the last `add`. Counts the samples of each event.
  void settle(Events& events);
  std::span<const Gain> gains_of(uint64_t ordinal) const;

 private:
  struct Reading {
    uint64_t id = 0;
    uint32_t thread = 0;
    uint64_t time = 0;
    uint64_t ordinal = 0;
    uint64_t value = 0;
    auto operator<=>(const Reading&) const = default;
  };

  // All threads share one of these, even if it says that they inherit it.
  std::set<uint64_t> ids_of_processors_;
  std::vector<Reading> readings_;
  std::vector<Gain> gains_;
};

}  // namespace pack::inline formats
