#pragma once

#include <vector>

#include "profile/model/filter.h"
#include "profile/model/profile.h"
#include "profile/model/symbol_finder.h"
#include "profile/unwind/unwinder.h"

namespace pack::profile {

// A place in some code that a stack passes through.
struct CodePoint {
  Domain domain = Domain::user;
  // Of user code: among the recording's files. Of kernel code: among its generated parts.
  size_t file = Site::kNoFile;
  // Null unless it is user code whose file is at hand.
  const symbols::Binary* binary = nullptr;
  uint64_t address = 0;
  // Of kernel code only. User code's `address` has been moved into the call already.
  bool is_return = false;
  bool is_root = false;
  // Of generated code: the process that ran it, which may have inherited the memory.
  uint32_t pid = 0;
  // Of a module's code: what held it at the time.
  size_t module_area = symbols::ModuleMap::kNoArea;

  auto operator<=>(const CodePoint&) const = default;
};

struct RawStack {
  // Indexes of points, innermost first.
  std::vector<uint32_t> points;
  Gap gap = Gap::none;
  // The index in `points` of the frame that the gap comes after.
  uint32_t gap_after = 0;
  uint32_t inferred = 0;
  // It was read from /proc while its thread waited.
  bool is_snapshot = false;

  auto operator<=>(const RawStack&) const = default;
};

// The tables of a profile before its code has names. Their order depends on the recording alone.
struct RawSamples {
  std::vector<CodePoint> points;
  std::vector<RawStack> stacks;
  std::vector<Profile::Thread> threads;
  // Among them are the stacks of waits, as `blocked`.
  std::vector<Profile::Sample> samples;
  // What was left out as the idle task's.
  Amount idle;
};

std::string_view thread_name(const Timeline& timeline, uint32_t pid, uint32_t tid, uint64_t time);

// Unwinds on every core.
RawSamples gather_samples(const Recording& recording, const Filter& filter, SymbolFinder& finder);

}  // namespace pack::profile
