#include "kconfig/fragment.h"

#include <algorithm>

#include "kconfig/capabilities.h"
#include "kconfig/option_rules.h"

namespace pack::kconfig {
namespace {

class Planner {
 public:
  explicit Planner(const KernelConfig& config) : config_(config) {}

  void provide(const std::string& capability) {
    capability_ = capability;
    obstacle_.clear();
    const size_t earlier = fragment_.items.size();
    for (const Need& need : judge(config_, capability).needs) {
      if (need.support >= Support::module) continue;
      const Support on = need.built_in ? Support::yes : Support::module;
      for (const std::string& option : need.options) {
        meet({option, need.off ? Support::no : on}, need.why);
      }
    }
    if (obstacle_.empty()) return;
    fragment_.items.resize(earlier);
    fragment_.obstacles.push_back(fmt::format("{} cannot be had: {}", capability, obstacle_));
  }

  const Fragment& fragment() const { return fragment_; }

 private:
  bool is_planned(const std::string& option) const {
    return std::ranges::count(fragment_.items, option, &Fragment::Item::option) != 0;
  }

  bool is_on(const std::string& option) const {
    return is_planned(option) || resolved_support(config_, option) >= Support::module;
  }

  void add(const std::string& option, const char* value, const std::string& why) {
    if (!is_planned(option)) fragment_.items.push_back({option, value, capability_, why});
  }

  // Without `reason` the option is wanted only for another's sake.
  void meet(const Condition& condition, const std::string& reason = "") {
    const std::string& option = condition.option;
    const Support state = resolved_support(config_, option);
    const bool broken = condition.is_broken_by(state);
    if (!broken && (state != Support::unknown || condition.wanted == Support::no)) return;
    const OptionRule rule = option_rule(config_, option);
    const std::string& why = reason.empty() ? rule.why : reason;
    if (rule.is_fixed) {
      if (!broken && reason.empty()) return;
      obstacle_ = fmt::format("CONFIG_{} is {}, and no setting of its own changes that: {}", option,
                              condition.wanted == Support::no ? "on" : "off", rule.why);
    } else if (!rule.exists) {
      obstacle_ = fmt::format("CONFIG_{} came with Linux {}, and this config is of {}", option,
                              rule.since, config_.version().value_or(KernelVersion()).str());
    } else if (condition.wanted == Support::no) {
      add(option, "n", why);
    } else {
      turn_on(option, rule, why);
    }
  }

  void turn_on(const std::string& option, const OptionRule& rule, const std::string& why) {
    for (const Condition& dependency : rule.depends) meet(dependency);
    if (!rule.set_by.empty()) {
      const auto exists = [&](const std::string& o) { return option_rule(config_, o).exists; };
      if (std::ranges::none_of(rule.set_by, [&](const std::string& o) { return is_on(o); })) {
        meet({*std::ranges::find_if(rule.set_by, exists)});
      }
      // It follows by itself. But a partial config is judged only by what it says.
      if (config_.is_whole() && config_.find(option) == nullptr) return;
    }
    add(option, "y", why);
    for (const std::string& rival : rule.rivals) {
      if (config_.support(rival) == Support::yes) add(rival, "n", "the choice that it replaces");
    }
  }

  const KernelConfig& config_;
  Fragment fragment_;
  std::string capability_;
  std::string obstacle_;
};

// How many options may bring the capability as a side effect.
size_t ways_to_get(const KernelConfig& config, const std::string& capability) {
  size_t ways = 0;
  for (const Need& need : judge(config, capability).needs) {
    ways += option_rule(config, need.options[0]).set_by.size();
  }
  return ways;
}

}  // namespace

Strings Fragment::assignments() const {
  Strings all;
  for (const Item& item : items)
    all.push_back(fmt::format("CONFIG_{}={}", item.option, item.value));
  return all;
}

std::string Fragment::text() const {
  std::string text;
  for (const Item& item : items) {
    // merge_config.sh would take an option's name in a comment for a setting, so there are none.
    text += fmt::format("# {}: {}\n{}\n", item.capability, item.why,
                        config_line(item.option, item.value));
  }
  return text;
}

Fragment plan_fragment(const KernelConfig& config, const Strings& capabilities) {
  // What may come free with something else goes last.
  Strings ordered = capabilities;
  std::ranges::stable_sort(ordered, {},
                           [&](const std::string& name) { return ways_to_get(config, name); });
  Planner planner(config);
  for (const std::string& capability : ordered) planner.provide(capability);
  return planner.fragment();
}

std::string how_to_enable(const KernelConfig& config, const std::string& capability) {
  const Fragment fragment = plan_fragment(config, {capability});
  return fragment.obstacles.empty() ? "set " + join(fragment.assignments(), " ")
                                    : fragment.obstacles[0];
}

}  // namespace pack::kconfig
