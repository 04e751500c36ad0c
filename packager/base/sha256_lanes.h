#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// SHA-256 of many messages at once, one in each lane of the CPU's vectors. libcrypto keeps its own
// such code private.

namespace pack {

constexpr size_t kHashLanes = 16;

// True where the CPU has wide vectors and no SHA instructions. Intel's AVX-512 beats even those:
// it is twice as fast on Ice Lake.
bool lanes_beat_libcrypto();

// In lower-case hexadecimal. It works on any CPU. A message that runs alone takes several times as
// long as in libcrypto, so long ones should come first.
std::vector<std::string> sha256_in_lanes(std::span<const std::string_view> messages);

}  // namespace pack
