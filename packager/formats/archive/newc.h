#pragma once

#include <cstdint>
#include <string_view>

#include "formats/image/replay.h"

namespace pack::inline formats {

constexpr size_t kNewcHeaderSize = 110;
constexpr uint64_t kLargestNewcFile = UINT32_MAX;
constexpr std::string_view kTrailerName = "TRAILER!!!";

struct NewcHeader {
  Member member;
  uint32_t name_size = 0;
  bool has_checksum = false;
  uint32_t checksum = 0;
  // The name of the first field that is not eight hexadecimal digits; empty if all are.
  std::string_view malformed_field;
};

// Reads the 110 bytes as leniently as kernels before 7.2: a field ends at its first character that
// is no hexadecimal digit. The magic number has been checked.
NewcHeader parse_newc_header(std::string_view text);

// The checksum of the 070702 format, and of a bootconfig.
uint32_t sum_of_bytes(std::string_view data);

// Whether the kernel looks for this name among the early microcode.
bool is_early_microcode(std::string_view name);

}  // namespace pack::inline formats
