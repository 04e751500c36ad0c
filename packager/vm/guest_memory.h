#pragma once

#include <functional>

#include "base/files.h"

namespace pack::vm {

// A guest's RAM, which QEMU maps and we can read and write while it runs.
class GuestMemory {
 public:
  static constexpr size_t kPageSize = 4096;

  explicit GuestMemory(uint64_t size);
  GuestMemory(const GuestMemory&) = delete;
  GuestMemory& operator=(const GuestMemory&) = delete;
  ~GuestMemory();

  int fd() const { return file_.get(); }
  uint64_t size() const { return size_; }
  // Those that the guest has touched. Reading any other would make the host allocate it.
  void for_each_page(const std::function<void(char* page)>& visit) const;

 private:
  Fd file_;
  uint64_t size_;
  char* pages_ = nullptr;
};

}  // namespace pack::vm
