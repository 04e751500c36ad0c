#include "kconfig/apply.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/process.h"
#include "kconfig/capabilities.h"
#include "kconfig/fragment.h"
#include "kconfig/lost_option.h"

namespace pack::kconfig {
namespace {

std::string value_in(const KernelConfig& config, const std::string& option) {
  const KernelConfig::Setting* setting = config.find(option);
  return setting != nullptr ? setting->value : "n";
}

Strings lacking(const KernelConfig& config, Strings capabilities) {
  std::erase_if(capabilities, [&](const std::string& capability) {
    return judge(config, capability).support >= Support::module;
  });
  return capabilities;
}

// The user's fragments, and what the capabilities need beyond them.
KernelConfig settings_to_ask_for(KernelConfig config, const KernelConfig& fragments,
                                 const Strings& capabilities, Strings& failures) {
  config.lay(fragments);
  const Fragment gap = plan_fragment(config, capabilities);
  failures = gap.obstacles;
  KernelConfig asked = fragments;
  for (const Fragment::Item& item : gap.items) {
    const KernelConfig::Setting* own = fragments.find(item.option);
    if (own != nullptr && own->value != item.value) {
      failures.push_back(fmt::format(
          "{}: `{}` stands against {}, which needs it to be {}\n  remove the line, or require less",
          own->origin.str(), config_line(item.option, own->value), item.capability, item.value));
    }
    asked.set(item.option, item.value, {item.capability});
  }
  return asked;
}

Strings find_lost(const KernelTree& tree, const KernelConfig& asked, const KernelConfig& result) {
  Strings lost;
  std::optional<KconfigFiles> files;
  for (const auto& [option, setting] : asked.settings()) {
    const std::string value = value_in(result, option);
    if (value == setting.value) continue;
    if (!files) files.emplace(tree.source(), tree.source_arch());
    lost.push_back(fmt::format(
        "{}: `{}` did not survive olddefconfig, which made it {}\n  {}", setting.origin.str(),
        config_line(option, setting.value), value == "n" ? "off" : value,
        join(explain_lost_option(*files, result, option, setting.value), "\n  ")));
  }
  return lost;
}

std::vector<ConfigChange> list_changes(const KernelConfig& original, const KernelConfig& settled,
                                       const KernelConfig& asked, const KernelConfig& result) {
  std::set<std::string> options;
  for (const KernelConfig* config : {&original, &result}) {
    for (const auto& setting : config->settings()) options.insert(setting.first);
  }
  std::vector<ConfigChange> changes;
  for (const std::string& option : options) {
    ConfigChange change{ConfigChange::Cause::followed, option, value_in(original, option),
                        value_in(result, option)};
    if (change.after == value_in(settled, option)) change.cause = ConfigChange::Cause::drifted;
    if (asked.find(option) != nullptr) change.cause = ConfigChange::Cause::asked;
    if (change.before != change.after) changes.push_back(change);
  }
  std::ranges::stable_sort(changes, {}, &ConfigChange::cause);
  return changes;
}

// An option that this tree no longer has was renamed or has become the rule.
Strings find_weakened(const KernelTree& tree, const std::vector<ConfigChange>& changes,
                      const KernelConfig& fragments, const KernelConfig& result) {
  Strings weakened;
  std::optional<KconfigFiles> files;
  for (const ConfigChange& change : changes) {
    if (!change.turns_off() || !is_protection(change.option) ||
        fragments.find(change.option) != nullptr)
      continue;
    if (!files) files.emplace(tree.source(), tree.source_arch());
    if (!files->definitions.contains(change.option)) continue;
    Strings lines = change.cause == ConfigChange::Cause::asked
                        ? Strings()
                        : explain_lost_option(*files, result, change.option, change.before);
    lines.push_back(
        fmt::format("mend that or require less; to accept it, put `{}` into a --fragment",
                    config_line(change.option, "n")));
    weakened.push_back(fmt::format("this would turn off CONFIG_{}, which protects the kernel\n  {}",
                                   change.option, join(lines, "\n  ")));
  }
  return weakened;
}

// With production's release, its modules and symbols could be taken for production's.
void name_as_dev_kernel(const KernelConfig& original, KernelConfig& asked) {
  constexpr std::string_view kEnding = "-pack";
  const std::string name = original.value("LOCALVERSION");
  if (asked.find("LOCALVERSION") != nullptr || name.ends_with(kEnding)) return;
  asked.set("LOCALVERSION", fmt::format("\"{}{}\"", name, kEnding), {"the dev kernel's name"});
}

void warn_of_toolchain(const KernelConfig& original, const KernelConfig& result) {
  const std::string compiler = original.value("CC_VERSION_TEXT");
  if (!compiler.empty() && compiler != result.value("CC_VERSION_TEXT")) {
    warn("other-compiler",
         "the config was made with {}, and now with {}\n  to change the least, name the production "
         "compiler with CC=, CROSS_COMPILE= or LLVM=",
         compiler, result.value("CC_VERSION_TEXT"));
  }
  // The kconfig of 6.1 keeps the option all the same.
  if (result.support("DEBUG_INFO_BTF") == Support::yes && !find_program("pahole")) {
    warn("no-pahole",
         "this kernel will not build without pahole\n  on Debian, `apt-get install pahole`");
  }
}

}  // namespace

AppliedConfig apply_to_config(const KernelTree& tree, const KernelConfig& fragments,
                              const Strings& capabilities) {
  const KernelConfig& original = tree.config();
  const auto parse = [&](const Bytes& text) {
    return KernelConfig::parse(text, tree.config_file());
  };
  // The gap is measured on what this tree and compiler make of the config, not on its own word.
  const KernelConfig settled = parse(tree.settle(original));
  AppliedConfig applied;
  KernelConfig asked = settings_to_ask_for(settled, fragments, capabilities, applied.failures);
  if (!applied.failures.empty()) return applied;
  const bool has_it_all = std::ranges::all_of(asked.settings(), [&](const auto& setting) {
    return value_in(original, setting.first) == setting.second.value &&
           value_in(settled, setting.first) == setting.second.value;
  });
  if (has_it_all && lacking(original, capabilities).empty()) return applied;

  if (settled.find("LOCALVERSION") != nullptr) name_as_dev_kernel(original, asked);
  KernelConfig merged = settled;
  merged.lay(asked);
  const Bytes text = tree.settle(merged);
  const KernelConfig result = parse(text);
  applied.failures = find_lost(tree, asked, result);
  if (!applied.failures.empty()) return applied;
  for (const std::string& capability : lacking(result, capabilities)) {
    applied.failures.push_back(fmt::format("each option survived, yet the config lacks {}\n  {}",
                                           capability, how_to_enable(result, capability)));
  }
  if (!applied.failures.empty()) return applied;
  warn_of_toolchain(original, result);
  applied.changes = list_changes(original, settled, asked, result);
  applied.failures = find_weakened(tree, applied.changes, fragments, result);
  if (applied.failures.empty()) applied.text = text;
  return applied;
}

}  // namespace pack::kconfig
