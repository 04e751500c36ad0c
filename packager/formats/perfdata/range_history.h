#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace pack::inline formats {

// Maps from addresses to numbers, of which every version is kept. Setting a range makes a new
// version that shares nearly all with the old one, so that a change, a copy and a lookup each take
// no more than the logarithm of the ranges, however these overlap.
//
// A version is the root of a treap. Each node says what holds from its address up to the next's.
class RangeHistory {
 public:
  using Version = uint32_t;
  static constexpr Version kEmpty = 0;
  static constexpr uint32_t kNothing = UINT32_MAX;

  Version set(Version version, uint64_t start, uint64_t end, uint32_t value);
  uint32_t at(Version version, uint64_t address) const;

 private:
  struct Node {
    uint64_t address = 0;
    uint32_t value = kNothing;
    Version below = kEmpty;
    Version above = kEmpty;
  };

  Version add(const Node& node);
  Version changeable(Version node);
  // Those under `address`, and the others.
  std::pair<Version, Version> split(Version tree, uint64_t address);
  Version join(Version low, Version high);

  std::vector<Node> nodes_{Node()};
  // No version has the nodes from here on yet.
  Version first_new_ = 1;
};

}  // namespace pack::inline formats
