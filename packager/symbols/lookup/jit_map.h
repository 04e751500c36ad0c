#pragma once

#include <string>

#include "base/files.h"
#include "symbols/lookup/range_map.h"

namespace pack::symbols {

// The perf-PID.map in which a JIT compiler lists its code: a start, a size and a name on each line.
class JitMap {
 public:
  explicit JitMap(std::string_view text);
  static JitMap read(const fs::path& file);

  struct Match {
    std::string name;
    // The compiler used this memory for several functions, and the map does not say when.
    bool is_ambiguous = false;
  };
  Match find(uint64_t address) const;

 private:
  RangeMap<std::string> functions_;
};

}  // namespace pack::symbols
