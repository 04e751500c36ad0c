#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/perfdata/recording.h"

namespace pack::profile {

// The kernel keeps this much of a thread's name.
constexpr size_t kThreadNameLength = 15;

// As typed. What is empty lets all through.
struct FilterOptions {
  std::string event{};
  // Lists such as "1,4-7".
  std::string pids{};
  std::string tids{};
  std::string cpus{};
  Strings thread_names{};
  // "START,END" in seconds, as `perf script` prints them or, after a +, from the first sample.
  std::string time{};
  bool with_idle = false;
  // Taken if no event is named and the recording has this one.
  std::string preferred_event{};
};

// Picks the samples of one event. Without a name, that is the first event that has any. Where perf
// made one for each kind of core, these count as one.
class Filter {
 public:
  Filter(const FilterOptions& options, const Recording& recording);

  const std::string& event_name() const { return event_name_; }
  // The first of them, with the samples of all.
  const Event& event() const { return event_; }
  // With the number of their samples.
  const std::map<std::string, uint64_t>& other_events() const { return other_events_; }

  bool takes(const Sample& sample, std::string_view thread_name) const;
  // For time that a thread spent waiting, and so on no CPU.
  bool takes_thread(uint32_t pid, uint32_t tid, std::string_view name) const;
  std::pair<uint64_t, uint64_t> times() const;
  // Whether it is of the idle task, and nobody asked for that.
  bool skips_as_idle(const Sample& sample) const;

 private:
  using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

  std::vector<bool> takes_event_;
  std::string event_name_;
  Event event_;
  std::map<std::string, uint64_t> other_events_;
  bool with_idle_;
  Ranges pids_;
  Ranges tids_;
  Ranges cpus_;
  Ranges times_;
  Strings thread_names_;
};

}  // namespace pack::profile
