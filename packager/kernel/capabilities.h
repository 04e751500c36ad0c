#pragma once

#include <string>

#include "base/text.h"
#include "kernel/config.h"

// What a kernel can do, by the rules in kernel-configs/capabilities.yaml.

namespace pack {

struct Verdict {
  Support support = Support::yes;
  // What the user loses without it.
  std::string loses;
  // The options that would give it: "CONFIG_PERF_EVENTS=y".
  Strings to_set;
};

Strings capability_names();
// Fails on an unknown capability. `arch` is used where the config does not say.
Verdict judge(const KernelConfig& config, const std::string& capability, Arch arch);
// The capabilities of a named set; a capability's own name stands for itself.
Strings expand_capability(const std::string& name);

}  // namespace pack
