#include "kconfig/option_rules.h"

#include <algorithm>

namespace pack::kconfig {
namespace {

constexpr KernelVersion kOldestAssumed{6, 1};

const Node& rules() {
  static const Node document = parse_shipped_yaml("kernel-configs/options.yaml");
  return document;
}

std::vector<Condition> conditions(const Node* list, const KernelConfig& config) {
  std::vector<Condition> found;
  if (list == nullptr) return found;
  for (const Node& item : list->one_or_many()) {
    if (!item.is_map()) {
      found.push_back({item.text()});
    } else if (const Node* off = item.find("off")) {
      found.push_back({off->text(), Support::no});
    } else if (rule_applies(item, config)) {
      found.push_back({item.at("is").text(),
                       item.find("built-in") != nullptr ? Support::yes : Support::module,
                       item.find("since") == nullptr && item.find("before") == nullptr});
    }
  }
  return found;
}

bool is_on(Support support) {
  return support >= Support::module;
}

// Whether kconfig would drop an option that the config turns on.
bool is_dropped(const KernelConfig& config, const std::string& option, const OptionRule& rule) {
  const bool was_on = is_on(config.base_support(option));
  for (const Condition& need : rule.depends) {
    if (!need.is_broken_by(resolved_support(config, need.option))) continue;
    // A base that kconfig wrote knows its kernel better than these rules do. One that was edited
    // by hand shows it by contradicting itself in so many words.
    if (!was_on || !need.is_broken_by(config.base_support(need.option)) ||
        (need.holds_in_all_kernels && config.base_mentions(need.option))) {
      return true;
    }
  }
  for (const std::string& rival : rule.rivals) {
    if (config.support(rival) == Support::yes &&
        config.find(rival)->order > config.find(option)->order) {
      return true;
    }
  }
  if (!config.is_whole()) return false;
  if (!rule.exists || (rule.is_fixed && !was_on)) return true;
  const auto is_setting = [&](const std::string& o) { return is_on(resolved_support(config, o)); };
  const auto was_setting = [&](const std::string& o) { return is_on(config.base_support(o)); };
  return !rule.set_by.empty() && std::ranges::none_of(rule.set_by, is_setting) &&
         (!was_on || std::ranges::any_of(rule.set_by, was_setting));
}

// Whether kconfig would switch on an option that a whole base did not mention.
bool is_brought(const KernelConfig& config, const OptionRule& rule) {
  bool was_out_of_reach = false;
  for (const Condition& need : rule.depends) {
    if (need.is_broken_by(resolved_support(config, need.option))) return false;
    was_out_of_reach |= need.is_broken_by(config.base_support(need.option));
  }
  return rule.exists && ((rule.is_default && was_out_of_reach) ||
                         std::ranges::any_of(rule.set_by, [&](const std::string& setter) {
                           return is_on(resolved_support(config, setter)) &&
                                  (was_out_of_reach || !is_on(config.base_support(setter)));
                         }));
}

}  // namespace

bool rule_applies(const Node& rule, const KernelConfig& config) {
  const Strings architectures = rule.texts("arch");
  const std::optional<Arch> arch = config.arch();
  if (!architectures.empty() && !(arch && has(architectures, to_string(*arch)))) return false;
  const std::optional<KernelVersion> since = KernelVersion::parse(join(rule.texts("since"), ""));
  const std::optional<KernelVersion> before = KernelVersion::parse(join(rule.texts("before"), ""));
  const std::optional<KernelVersion> version = config.version();
  return (!since || !version || *version >= *since) &&
         (!before || version.value_or(kOldestAssumed) < *before);
}

bool Condition::is_broken_by(Support state) const {
  return wanted == Support::no ? is_on(state) : state != Support::unknown && state < wanted;
}

OptionRule option_rule(const KernelConfig& config, const std::string& option) {
  OptionRule rule;
  for (const Node& choice : rules().at("choices").items()) {
    Strings members;
    for (const Node& member : choice.items()) members.push_back(member.text());
    if (std::erase(members, option) != 0) rule.rivals = members;
  }
  const Node* node = rules().at("options").find(option);
  if (node == nullptr) return rule;
  rule.exists = config.base_mentions(option) || rule_applies(*node, config);
  if (!rule.exists) rule.since = join(node->texts("since"), "");
  rule.depends = conditions(node->find("depends"), config);
  for (const Condition& setter : conditions(node->find("set-by"), config)) {
    rule.set_by.push_back(setter.option);
  }
  rule.is_fixed = node->find("fixed") != nullptr && rule.set_by.empty();
  rule.is_default = node->find("default") != nullptr;
  rule.why = join(node->texts("why"), "");
  return rule;
}

Support resolved_support(const KernelConfig& config, const std::string& option) {
  const Support written = config.support(option);
  if (is_on(written)) {
    return is_dropped(config, option, option_rule(config, option)) ? Support::no : written;
  }
  if (!config.is_whole() || config.find(option) != nullptr) return written;
  return is_brought(config, option_rule(config, option)) ? Support::yes : Support::no;
}

}  // namespace pack::kconfig
