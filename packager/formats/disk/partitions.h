#pragma once

#include <vector>

#include "base/files.h"

// Disks with a GPT or a DOS table, and sectors of 512 bytes.

namespace pack::inline formats {

struct Partition {
  // As Linux counts them, from 1.
  unsigned number = 0;
  uint64_t offset = 0;
  Bytes bytes;
  // By its type, its name or its contents.
  bool is_verity = false;
};

struct Disk {
  bool is_gpt = false;
  std::vector<Partition> partitions;

  static Disk read(const Bytes& image, const std::string& name);
};

// Writes `image` with `contents` in that partition. If they do not fit, it grows, and those after
// it move.
void write_disk(const Bytes& image, const Disk& disk, const Partition& partition,
                const Bytes& contents, const fs::path& file);

}  // namespace pack::inline formats
