#pragma once

#include <map>

#include "profile/model/shown_stacks.h"

namespace pack::profile {

// From 0 to 100; 0 of nothing is 0.
double percent(uint64_t part, uint64_t whole);
// "2.47 s", "31.0 ms".
std::string human_time(double nanoseconds);
// What formats count, in the singular: "sample" where all weigh the same, and else what the sums
// of their weights are in.
std::string unit_of(const Profile& later, const Profile* earlier);
// "perf.data: 581 samples of cpu-clock over 2.9 s"
std::string headline_of(const Profile& later, const Profile* earlier);

struct Counts {
  uint64_t samples = 0;
  uint64_t weight = 0;
  // The same in the profile that this one is compared with.
  uint64_t samples_before = 0;
  uint64_t weight_before = 0;

  Counts& operator+=(const Counts& other);
};

struct CallNode {
  uint32_t function = 0;
  // 0 for a thread's name.
  uint32_t depth = 0;
  Counts self{};
  Counts total{};
};

struct FunctionCounts {
  const ShownFunction* function = nullptr;
  Counts self{};
  Counts total{};
};

// A profile's samples, added up by the thread's name and the functions of the stack.
struct Summary {
  using Function = ShownFunction;
  // Functions, from the thread's name to the innermost.
  using Stack = std::vector<uint32_t>;

  // The profiles must outlast it.
  explicit Summary(const Profile& later, const Profile* earlier = nullptr);

  bool is_comparison() const { return before != nullptr; }
  std::string headline() const { return headline_of(profile, before); }
  double share(const Counts& part) const { return percent(part.weight, total.weight); }
  double share_before(const Counts& part) const {
    return percent(part.weight_before, total.weight_before);
  }
  double change(const Counts& part) const { return share(part) - share_before(part); }
  // What formats count: samples where all weigh the same, and else the sums of their periods.
  uint64_t count(const Counts& part) const { return is_weighted ? part.weight : part.samples; }
  uint64_t count_before(const Counts& part) const {
    return is_weighted ? part.weight_before : part.samples_before;
  }
  // That count with its unit: "12 samples", "2.47 s".
  std::string describe(const Counts& part) const;
  // In no order. A recursive function counts once for each stack.
  std::vector<FunctionCounts> by_function() const;
  // What a user would call the place where this stack ends: "parse", or for a wait, whose stack
  // always ends in the scheduler, "consume > read [blocked]".
  std::string place_of(const Stack& stack) const;
  // Each node comes before its callees, which are in the order of their names.
  std::vector<CallNode> call_tree() const;

  const Profile& profile;
  const Profile* before;
  bool is_weighted;
  std::vector<Function> functions;
  std::map<Stack, Counts> stacks;
  Counts total;
};

}  // namespace pack::profile
