#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "formats/kernel/config.h"

// What a kernel can do, by the rules in kernel-configs/capabilities.yaml.

namespace pack::kconfig {

// Something that a capability asks of the config, and how the config stands with it.
struct Need {
  Support support = Support::yes;
  // What would meet it: options to turn on, or one to turn off.
  Strings options;
  bool off = false;
  bool built_in = false;
  std::string why;
};

struct Verdict {
  Support support = Support::yes;
  // What the user loses without it.
  std::string loses;
  std::vector<Need> needs;
  // The config names no architecture, and the answer depends on it.
  bool needs_arch = false;
};

Strings capability_names();
Strings capability_set_names();
// The capabilities of a named set; a capability's own name stands for itself. Fails on any other.
Strings expand_capability(const std::string& name);

// The same for --forbid: a set stands for what it adds to the sets in it, less what every kernel
// needs.
Strings expand_forbidden(const std::string& name);
// Whether turning this option off makes the kernel easier to attack.
bool is_protection(const std::string& option);

// Whether its code is built, whatever option stands in its way.
Support built_support(const KernelConfig& config, const std::string& capability);
Verdict judge(const KernelConfig& config, const std::string& capability);

}  // namespace pack::kconfig
