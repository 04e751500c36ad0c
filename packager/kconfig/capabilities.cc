#include "kconfig/capabilities.h"

#include <fnmatch.h>

#include <algorithm>

#include "kconfig/option_rules.h"

namespace pack::kconfig {
namespace {

const Node& rules() {
  static const Node document = parse_shipped_yaml("kernel-configs/capabilities.yaml");
  return document;
}

Strings keys_of(const Node& map) {
  Strings names;
  for (const Node& member : map.members()) names.push_back(member.key);
  return names;
}

Need judge_need(const KernelConfig& config, const Node& rule) {
  Need need{Support::no, rule.texts("set"), false, rule.find("built-in") != nullptr,
            rule.at("why").text()};
  if (const Node* off = rule.find("off")) {
    const bool is_on = resolved_support(config, off->text()) >= Support::module;
    return {is_on ? Support::no : Support::yes, {off->text()}, true, false, need.why};
  }
  Strings options = rule.texts("any");
  const auto exists = [&](const std::string& option) { return option_rule(config, option).exists; };
  if (need.options.empty()) {
    const auto settable = std::ranges::find_if(options, exists);
    need.options = {settable != options.end() ? *settable : options[0]};
  }
  for (const std::string& option : options) {
    // Silence about another version's spelling leaves no doubt.
    if (!exists(option) && !has(need.options, option) && config.find(option) == nullptr) continue;
    need.support = std::max(need.support, resolved_support(config, option));
  }
  if (need.support == Support::module && need.built_in) need.support = Support::no;
  return need;
}

}  // namespace

Strings capability_names() {
  return keys_of(rules().at("capabilities"));
}

Strings capability_set_names() {
  return keys_of(rules().at("sets"));
}

Strings expand_capability(const std::string& name) {
  Strings known = capability_names();
  if (has(known, name)) return {name};
  Strings members;
  for (const std::string& member : rules().at("sets").texts(name)) {
    for (const std::string& capability : expand_capability(member)) add_once(members, capability);
  }
  if (members.empty()) {
    for (const std::string& set : capability_set_names()) known.push_back(set);
    fail("unknown-capability", "unknown kernel capability `{}`{}", name, suggest(name, known));
  }
  return members;
}

Strings expand_forbidden(const std::string& name) {
  const Strings all = expand_capability(name);
  if (all == Strings{name}) return {name};
  Strings members = rules().at("sets").texts(name);
  std::erase_if(members, [&](const std::string& member) {
    return !has(all, member) || has(rules().texts("everyday"), member);
  });
  return members;
}

bool is_protection(const std::string& option) {
  for (const Node& line : rules().at("protections").items()) {
    for (const Node& pattern : line.items()) {
      if (fnmatch(pattern.text().c_str(), option.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

Support built_support(const KernelConfig& config, const std::string& capability) {
  const Verdict verdict = judge(config, capability);
  Support support = verdict.needs_arch ? Support::unknown : Support::yes;
  for (const Need& need : verdict.needs) {
    if (!need.off) support = std::min(support, need.support);
  }
  return support;
}

Verdict judge(const KernelConfig& config, const std::string& capability) {
  const Node& described = rules().at("capabilities").at(capability);
  Verdict verdict{Support::yes, described.at("loses").text(), {}};
  bool depends_on_arch = false;
  for (const Node& rule : described.at("needs").items()) {
    depends_on_arch |= rule.find("arch") != nullptr;
    if (!rule_applies(rule, config)) continue;
    verdict.needs.push_back(judge_need(config, rule));
    verdict.support = std::min(verdict.support, verdict.needs.back().support);
  }
  if (!config.arch() && depends_on_arch && verdict.support != Support::no) {
    verdict.support = Support::unknown;
    verdict.needs_arch = true;
  }
  return verdict;
}

}  // namespace pack::kconfig
