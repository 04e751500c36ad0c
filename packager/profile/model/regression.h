#pragma once

#include "base/diagnostic.h"
#include "profile/model/cost.h"
#include "profile/model/summary.h"

namespace pack::profile {

// Whether the cost of a recording grew by more than a limit. Changes are in percent.
struct Judgement {
  enum class Verdict : uint8_t {
    passed,
    // It is over the limit, but no further than noise reaches.
    near_limit,
    failed,
    unknown
  };
  // A function's own cost, or that of a place where threads waited.
  struct Growth {
    std::string place;
    std::string object;
    double before = 0;
    double after = 0;
    bool is_beyond_noise = false;
  };

  Verdict verdict = Verdict::unknown;
  double limit = 0;
  CostRatio costs{};
  // Whether the two measure the same thing. If not, there is no change.
  bool are_alike = true;
  double change = 0;
  double least_change = 0;
  double most_change = 0;
  // Why the verdict is unknown.
  Fault obstacle{};
  // The largest first.
  std::vector<Growth> growths{};
  // The calls under which most of the growth lies, the outermost first. Empty if it is spread out.
  std::vector<std::string> path{};
};

// `summary` is a comparison.
Judgement judge(const Summary& summary, const Sampling& later, const Sampling& earlier,
                double limit);

}  // namespace pack::profile
