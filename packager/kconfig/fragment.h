#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "formats/kernel/config.h"

namespace pack::kconfig {

// The fewest settings that give a config some capabilities.
struct Fragment {
  struct Item {
    std::string option;
    // "y" or "n".
    std::string value;
    std::string capability;
    std::string why;
  };
  // What an option depends on comes before it.
  std::vector<Item> items;
  // The capabilities that no setting can give this kernel, each with the reason.
  Strings obstacles;

  // "CONFIG_FTRACE=y", and "CONFIG_UNWINDER_GUESS=n".
  Strings assignments() const;
  // For merge_config.sh, with the reasons as comments.
  std::string text() const;
};

// What a partial config leaves unsaid is set too.
Fragment plan_fragment(const KernelConfig& config, const Strings& capabilities);

// In one line: "set CONFIG_...", or why nothing helps.
std::string how_to_enable(const KernelConfig& config, const std::string& capability);

}  // namespace pack::kconfig
