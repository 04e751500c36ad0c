#pragma once

#include "vm/qemu.h"

namespace pack::vm {

// That a machine does not start under KVM, which takes seconds to find out. It may be due to the
// kernel, to QEMU's arguments or to a passing load, so it counts only for those and for a day.
class KvmFailure {
 public:
  explicit KvmFailure(const Machine& machine);

  bool is_remembered() const;
  void remember() const;

 private:
  std::string key_;
};

}  // namespace pack::vm
