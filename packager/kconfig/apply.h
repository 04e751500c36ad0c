#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "kconfig/kernel_tree.h"

namespace pack::kconfig {

struct ConfigChange {
  enum class Cause {
    asked,
    // kconfig brought it along with what was asked.
    followed,
    // `olddefconfig` alone would have done it: the tree or the compiler is not the config's.
    drifted,
  };
  Cause cause;
  std::string option;
  // "n" where it is absent.
  std::string before;
  std::string after;

  bool turns_off() const { return after == "n" && (before == "y" || before == "m"); }
};

struct AppliedConfig {
  // What did not survive, and why, or what would weaken the kernel. With any, there is nothing to
  // write.
  Strings failures;
  std::vector<ConfigChange> changes;
  // The new .config; empty if the old one will do.
  Bytes text;
};

// Lays the fragments over the tree's config, adds what the capabilities still lack, and has the
// kernel's kconfig settle that. Changes nothing in the tree but for building kconfig.
AppliedConfig apply_to_config(const KernelTree& tree, const KernelConfig& fragments,
                              const Strings& capabilities);

}  // namespace pack::kconfig
