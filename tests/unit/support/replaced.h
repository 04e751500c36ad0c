#pragma once

#include <utility>

namespace pack::test {

// Stands in for the outside world during its lifetime. The seams are `find_program`, `run_program`,
// `fetch::download` and `vm::run_guest`.
template <typename Seam>
class Replaced {
 public:
  Replaced(Seam& seam, auto fake) : seam_(seam), real_(std::exchange(seam, std::move(fake))) {}
  Replaced(const Replaced&) = delete;
  Replaced& operator=(const Replaced&) = delete;
  ~Replaced() { seam_ = std::move(real_); }

 private:
  Seam& seam_;
  Seam real_;
};

}  // namespace pack::test
