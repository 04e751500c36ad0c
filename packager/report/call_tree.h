#pragma once

#include <vector>

#include "report/profile.h"

namespace pack {

struct CallNode {
  uint32_t frame = 0;
  // 0 for a thread's name.
  uint32_t depth = 0;
  Counts self{};
  Counts total{};
};

// Each node comes before its callees, which are in the order of their names.
std::vector<CallNode> call_tree(const Profile& profile);

}  // namespace pack
