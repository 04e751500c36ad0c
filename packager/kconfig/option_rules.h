#pragma once

#include <string>
#include <vector>

#include "formats/kernel/config.h"
#include "formats/yaml/yaml.h"

// What `make olddefconfig` would make of a config, by kernel-configs/options.yaml.

namespace pack::kconfig {

// Whether a rule's `arch`, `since` and `before` fit. A config that names no version may be of any
// kernel from 6.1 on; one that names no architecture fits no rule that asks for one.
bool rule_applies(const Node& rule, const KernelConfig& config);

// An option that must be on, or off.
struct Condition {
  std::string option;
  // `module` stands for "on in either way".
  Support wanted = Support::module;
  bool holds_in_all_kernels = true;

  bool is_broken_by(Support state) const;
};

// One option as it is in the config's kernel.
struct OptionRule {
  bool exists = true;
  // The first version that has it, where the config's kernel is older.
  std::string since;
  std::vector<Condition> depends;
  // It has no prompt, and follows these.
  Strings set_by;
  // Nothing that a config says turns it on.
  bool is_fixed = false;
  bool is_default = false;
  // The other members of its choice.
  Strings rivals;
  std::string why;
};
OptionRule option_rule(const KernelConfig& config, const std::string& option);

// What the option will be once kconfig has dropped what lacks its dependencies, and switched on
// what the fragments bring with them. What a partial config leaves unsaid stays unknown.
Support resolved_support(const KernelConfig& config, const std::string& option);

}  // namespace pack::kconfig
