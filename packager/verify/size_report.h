#pragma once

#include <string>
#include <vector>

#include "verify/opened_image.h"

namespace pack::verify {

struct SizeReport {
  struct Item {
    std::string path;
    uint64_t unpacked = 0;
    // Its share of the image, estimated from how well it compresses alone.
    uint64_t packed = 0;
    std::string origin{};
  };

  uint64_t image = 0;
  uint64_t unpacked = 0;
  // What the files take in the guest, in whole pages.
  uint64_t resident = 0;
  // What the guest needs to unpack the image, besides the kernel's own memory.
  uint64_t ram_to_boot = 0;
  // Both are sorted with the largest first.
  std::vector<Item> files;
  std::vector<Item> directories;
};

SizeReport measure(const OpenedImage& image, const Initrd& initrd);

}  // namespace pack::verify
