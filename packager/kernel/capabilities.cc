#include "kernel/capabilities.h"

#include <algorithm>

#include "manifest/yaml.h"

namespace pack {
namespace {

const Node& rules() {
  static const Node document = parse_shipped_yaml("kernel-configs/capabilities.yaml");
  return document;
}

}  // namespace

Strings capability_names() {
  Strings names;
  for (const Node& capability : rules().at("capabilities").members()) {
    names.push_back(capability.key);
  }
  return names;
}

Strings expand_capability(const std::string& name) {
  if (has(capability_names(), name)) return {name};
  Strings set = rules().at("sets").texts(name);
  if (set.empty()) {
    fail("unknown kernel capability `{}`{}", name, suggest(name, capability_names()));
  }
  return set;
}

Verdict judge(const KernelConfig& config, const std::string& capability, Arch arch) {
  const Node& rule = rules().at("capabilities").at(capability);
  Verdict verdict{Support::yes, rule.at("loses").text(), {}};
  for (const Node& need : rule.at("needs").items()) {
    const Strings architectures = need.texts("arch");
    if (!architectures.empty() && !has(architectures, to_string(config.arch().value_or(arch)))) {
      continue;
    }

    // The first name is today's. Where a fragment turns that one off, old spellings do not help.
    const Strings options = need.texts("any");
    Support best = Support::no;
    for (const std::string& option : options) best = std::max(best, config.support(option));
    if (best == Support::unknown && config.support(options[0]) == Support::no &&
        need.find("choice") == nullptr) {
      best = Support::no;
    }
    if (best == Support::module && need.find("built-in") != nullptr) best = Support::no;
    verdict.support = std::min(verdict.support, best);
    if (best >= Support::module) continue;
    for (const std::string& option : need.texts("after")) {
      if (config.support(option) != Support::yes) {
        add_once(verdict.to_set, "CONFIG_" + option + "=y");
      }
    }
    const Strings settable = need.texts("set");
    add_once(verdict.to_set, "CONFIG_" + (settable.empty() ? options[0] : settable[0]) + "=y");
  }
  return verdict;
}

}  // namespace pack
