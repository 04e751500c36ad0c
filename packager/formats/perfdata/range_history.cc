#include "formats/perfdata/range_history.h"

namespace pack::inline formats {
namespace {

// As good as random, which is what keeps the tree shallow.
uint64_t rank_of(uint64_t address) {
  for (int round = 0; round < 3; ++round) address = (address ^ address >> 29) * 0x9e3779b97f4a7c15;
  return address;
}

}  // namespace

RangeHistory::Version RangeHistory::add(const Node& node) {
  nodes_.push_back(node);
  return static_cast<Version>(nodes_.size() - 1);
}

RangeHistory::Version RangeHistory::changeable(Version node) {
  return node >= first_new_ ? node : add(Node(nodes_[node]));
}

std::pair<RangeHistory::Version, RangeHistory::Version> RangeHistory::split(Version tree,
                                                                            uint64_t address) {
  if (tree == kEmpty) return {kEmpty, kEmpty};
  const Version top = changeable(tree);
  const bool is_low = nodes_[top].address < address;
  const auto [low, high] = split(is_low ? nodes_[top].above : nodes_[top].below, address);
  (is_low ? nodes_[top].above : nodes_[top].below) = is_low ? low : high;
  return is_low ? std::pair(top, high) : std::pair(low, top);
}

RangeHistory::Version RangeHistory::join(Version low, Version high) {
  if (low == kEmpty || high == kEmpty) return low == kEmpty ? high : low;
  const bool low_leads = rank_of(nodes_[low].address) > rank_of(nodes_[high].address);
  const Version top = changeable(low_leads ? low : high);
  const Version rest = low_leads ? join(nodes_[top].above, high) : join(low, nodes_[top].below);
  (low_leads ? nodes_[top].above : nodes_[top].below) = rest;
  return top;
}

RangeHistory::Version RangeHistory::set(Version version, uint64_t start, uint64_t end,
                                        uint32_t value) {
  if (end <= start) return version;
  first_new_ = static_cast<Version>(nodes_.size());
  const uint32_t after = at(version, end);
  const auto [low, rest] = split(version, start);
  const Version high = end == UINT64_MAX ? kEmpty : split(rest, end + 1).second;
  const Version first = add({start, value});
  const Version last = add({end, after});
  return join(join(low, join(first, last)), high);
}

uint32_t RangeHistory::at(Version version, uint64_t address) const {
  uint32_t value = kNothing;
  while (version != kEmpty) {
    const Node& node = nodes_[version];
    if (node.address <= address) value = node.value;
    version = node.address <= address ? node.above : node.below;
  }
  return value;
}

}  // namespace pack::inline formats
