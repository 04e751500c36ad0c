#include "report/call_tree.h"

#include <algorithm>

namespace pack {

std::vector<CallNode> call_tree(const Profile& profile) {
  using Entry = std::pair<const Profile::Stack, Counts>;
  std::vector<const Entry*> stacks;
  for (const Entry& entry : profile.stacks()) stacks.push_back(&entry);
  std::ranges::sort(stacks, [&](const Entry* a, const Entry* b) {
    const auto [left, right] = std::ranges::mismatch(a->first, b->first);
    if (left == a->first.end() || right == b->first.end()) return right != b->first.end();
    return std::tie(profile.frames()[*left].name, *left) <
           std::tie(profile.frames()[*right].name, *right);
  });

  std::vector<CallNode> nodes;
  std::vector<size_t> path;
  for (const Entry* entry : stacks) {
    const auto& [stack, counts] = *entry;
    for (uint32_t depth = 0; depth < stack.size(); ++depth) {
      if (depth >= path.size() || nodes[path[depth]].frame != stack[depth]) {
        path.resize(depth);
        path.push_back(nodes.size());
        nodes.push_back({stack[depth], depth});
      }
      nodes[path[depth]].total += counts;
    }
    nodes[path[stack.size() - 1]].self += counts;
  }
  return nodes;
}

}  // namespace pack
