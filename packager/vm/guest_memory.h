#pragma once

#include <functional>
#include <string_view>

#include "base/files.h"

namespace pack::vm {

// A guest's RAM, which QEMU maps and we can read while it runs.
class GuestMemory {
 public:
  static constexpr size_t kPageSize = 4096;

  explicit GuestMemory(uint64_t size);

  int fd() const { return file_.get(); }
  uint64_t size() const { return pages_.size(); }
  // Those that the guest has touched. Reading any other would make the host allocate it.
  void for_each_page(const std::function<void(std::string_view)>& visit) const;

 private:
  Fd file_;
  Bytes pages_;
};

}  // namespace pack::vm
