#pragma once

#include <optional>
#include <vector>

#include "profile/model/raw_samples.h"
#include "profile/model/report.h"

namespace pack::profile {

struct PointName {
  // Innermost first; more than one where functions are inlined.
  Profile::Stack frames;
  // A kernel's chain does not tell a return address from an interrupted instruction. That matters
  // only at a function's first byte, and then these are the frames of the second reading.
  Profile::Stack if_interrupted;
  // It is the kernel's entry for an interrupt or a fault.
  bool enters_kernel = false;
  // It is the part of an exec or an exit in which the process has no user stack.
  bool leaves_program = false;
  // Set if it has no name.
  std::optional<Fault> lack;
};

// One for each point. Their frames, functions and files are added to `profile`. A point in a module
// first becomes one for each module that held it, and so `raw` grows.
std::vector<PointName> name_points(RawSamples& raw, const Recording& recording,
                                   const NameSources& sources, SymbolFinder& finder,
                                   Profile& profile);

}  // namespace pack::profile
