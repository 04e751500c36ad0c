#pragma once

#include <optional>
#include <string>

#include "base/arch.h"
#include "base/bytes.h"

// What a perf binary is, judged by reading it. It may be of another architecture, so it is not run.

namespace pack {

constexpr const char* kPerfPath = "/usr/bin/perf";
constexpr const char* kTracePath = "/usr/bin/trace";
constexpr const char* kRecorderPath = "/usr/bin/pack-record";

// Why this will not work as a guest's perf, continuing "the file ...". Nothing if it will.
std::optional<std::string> perf_defect(const Bytes& file, std::optional<Arch> arch);

struct PerfFeatures {
  bool trace = false;
  bool dwarf_unwinding = false;
};
PerfFeatures perf_features(const Bytes& file);

}  // namespace pack
