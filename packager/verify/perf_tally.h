#pragma once

#include <string>
#include <string_view>

namespace pack::verify {

// perf's closing lines, which give a stream's size wrongly. perf prints one in several parts, so
// it may arrive in several.
class PerfTally {
 public:
  std::string remove_from(std::string_view errors);

 private:
  bool is_inside_ = false;
};

}  // namespace pack::verify
