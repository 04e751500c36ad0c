#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace pack::inline formats {

constexpr uint64_t kPageSize = 4096;

struct GuestRange {
  uint64_t address = 0;
  uint64_t size = 0;

  uint64_t end() const { return address + size; }
  bool holds(uint64_t other) const { return other - address < size; }
};

// What an IGVM file loads on one kind of machine.
struct IgvmPlatform {
  // "vsm", "snp", "tdx" or "native".
  std::string name;
  uint32_t mask = 0;
  bool is_relocatable = false;
  GuestRange memory;
  std::optional<uint64_t> policy;

  // Those of the first processor. The two values are read on x86_64 only.
  struct Registers {
    uint64_t rip = 0;
    uint64_t rsi = 0;
  };
  std::optional<Registers> registers;

  // Guest pages by address. Equal pages share their place in the file, so nothing is contiguous
  // there; a page of zeros is empty.
  std::map<uint64_t, std::string_view> pages;

  // What no page covers reads as zeros.
  Bytes read(GuestRange range) const;
  // From the first page within `range` that is not all zeros to the end of the last.
  GuestRange used_part(GuestRange range) const;
};

}  // namespace pack::inline formats
