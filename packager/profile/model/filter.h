#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "formats/perfdata/recording.h"

namespace pack::profile {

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
};

// Picks the samples of one event. Without a name, that is the first event that has any.
class Filter {
 public:
  Filter(const FilterOptions& options, const Recording& recording);

  size_t event() const { return event_; }
  bool takes(const Sample& sample, std::string_view thread_name) const;

 private:
  using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

  size_t event_;
  Ranges pids_;
  Ranges tids_;
  Ranges cpus_;
  Ranges times_;
  Strings thread_names_;
};

}  // namespace pack::profile
