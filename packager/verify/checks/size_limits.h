#pragma once

#include <cstdint>
#include <optional>

namespace pack::verify {

struct SizeLimits {
  std::optional<uint64_t> image;
  std::optional<uint64_t> unpacked;
};

}  // namespace pack::verify
