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
      reach_.push_back(std::max(range.end, reach_.empty() ? 0 : reach_.back()));
    }
  }

  // Until `visit` returns false.
  template <typename Visit>
  void for_each_at(uint64_t address, Visit visit) const {
    auto i = static_cast<size_t>(std::ranges::upper_bound(ranges_, address, {}, &Range::start) -
                                 ranges_.begin());
    while (i > 0 && reach_[--i] > address) {
      if (address < ranges_[i].end && !visit(ranges_[i])) return;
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
  // The highest end up to each range.
  std::vector<uint64_t> reach_;
};

}  // namespace pack::symbols
