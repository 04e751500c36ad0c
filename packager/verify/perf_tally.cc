#include "verify/perf_tally.h"

#include "base/text.h"

namespace pack::verify {

std::string PerfTally::remove_from(std::string_view errors) {
  // It prints this one in one piece, when the recorder has it stop sampling.
  const std::string all = replace_all(errors, "Events disabled\n", "");
  errors = all;
  std::string kept;
  for (;;) {
    const size_t edge = errors.find(is_inside_ ? "\n" : "[ perf record: ");
    if (!is_inside_) kept += errors.substr(0, edge);
    if (edge == std::string_view::npos) return kept;
    errors.remove_prefix(edge + 1);
    is_inside_ = !is_inside_;
  }
}

}  // namespace pack::verify
