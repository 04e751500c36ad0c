#pragma once

#include <map>

#include "profile/model/profile.h"

namespace pack::profile {

std::string to_string(FrameKind kind);
// From 0 to 100; 0 of nothing is 0.
double percent(uint64_t part, uint64_t whole);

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

// A profile's samples, added up by the thread's name and the functions of the stack.
struct Summary {
  struct Function : Profile::Function {
    // Wherever it appears. Two functions are equal whatever this says.
    bool is_inlined = true;
  };
  // Functions, from the thread's name to the innermost.
  using Stack = std::vector<uint32_t>;

  // The profiles must outlast it.
  explicit Summary(const Profile& later, const Profile* earlier = nullptr);

  bool is_comparison() const { return before != nullptr; }
  // "perf.data: 581 samples of cpu-clock over 2.9 s"
  std::string headline() const;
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
  // Of those counts, in the singular.
  const char* unit() const;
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
