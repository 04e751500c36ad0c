#pragma once

#include "base/files.h"

namespace pack::inline formats {

// A new file in which long runs of zeros take no room, as in the disk images that people keep.
class SparseFile {
 public:
  explicit SparseFile(const fs::path& path);

  // Over what has not been written yet.
  void write(uint64_t offset, const Bytes& data) const;
  void overwrite(uint64_t offset, std::string_view data) const;
  void finish(uint64_t size) const;

 private:
  std::string name_;
  Fd file_;
};

}  // namespace pack::inline formats
