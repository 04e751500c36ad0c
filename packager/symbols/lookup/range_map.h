#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace pack::symbols {

// Values by address. Ranges may nest; of those that hold an address, the last to start is found.
template <typename Value>
class RangeMap {
 public:
  struct Range {
    uint64_t start;
    uint64_t end;
    Value value;
  };

  RangeMap() = default;
  explicit RangeMap(std::vector<Range> ranges) : ranges_(std::move(ranges)) {
    std::ranges::stable_sort(ranges_, {}, &Range::start);
    for (const Range& range : ranges_) {
      size_t outer = outer_.size();
      while (outer > 0 && ranges_[outer - 1].end <= range.end) outer = outer_[outer - 1];
      outer_.push_back(outer);
    }
  }

  // Until `visit` returns false.
  template <typename Visit>
  void for_each_at(uint64_t address, Visit visit) const {
    auto i = static_cast<size_t>(std::ranges::upper_bound(ranges_, address, {}, &Range::start) -
                                 ranges_.begin());
    while (i > 0) {
      const Range& range = ranges_[--i];
      if (address >= range.end) {
        i = outer_[i];
      } else if (!visit(range)) {
        return;
      }
    }
  }

  const Range* find(uint64_t address) const {
    const Range* found = nullptr;
    for_each_at(address, [&](const Range& range) {
      found = &range;
      return false;
    });
    return found;
  }

  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
  // For each range, the last one before it that ends later. These count from 1, and 0 is none.
  std::vector<size_t> outer_;
};

}  // namespace pack::symbols
