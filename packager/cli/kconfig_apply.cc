#include <array>

#include "base/json.h"
#include "cli/console.h"
#include "cli/kconfig.h"
#include "kconfig/apply.h"

namespace pack::cli {
namespace {

struct Arguments {
  Strings words;
  Strings fragments;
  Requirements requirements;
  std::string arch;
  bool dry_run = false;

  const Parameters parameters = requirements.after(
      {{"KERNEL_TREE", &words,
        "The source, and make's variables: O=DIR, ARCH=, CROSS_COMPILE=, LLVM=1"},
       {"--fragment", &fragments, "Merge this too; repeatable", "FILE"},
       {"--arch", &arch, "As ARCH=; default: the config's", "ARCH"},
       {"--dry-run", &dry_run, "Only print what would change"},
       json_flag()});
};

// Both are in the order of ConfigChange::Cause.
constexpr std::array kCauseKeys{"asked", "followed", "drifted"};
constexpr std::array kCauseHeadings{
    "Asked for:", "What kconfig brought with them:",
    "What olddefconfig changes in any case, with this tree and compiler:"};

Strings turned_off(const std::vector<kconfig::ConfigChange>& changes) {
  Strings options;
  for (const kconfig::ConfigChange& change : changes) {
    if (change.turns_off()) options.push_back("CONFIG_" + change.option);
  }
  return options;
}

void print_json(const kconfig::KernelTree& tree, const kconfig::AppliedConfig& applied,
                bool written) {
  Json changes = Json::array();
  for (const kconfig::ConfigChange& change : applied.changes) {
    changes.push(Json::object({{"option", "CONFIG_" + change.option},
                               {"before", change.before},
                               {"after", change.after},
                               {"cause", kCauseKeys.at(static_cast<size_t>(change.cause))}}));
  }
  console().set_result(Json::object({{"ok", applied.failures.empty()},
                                     {"config", tree.config_file().native()},
                                     {"written", written},
                                     {"changes", changes},
                                     {"turned_off", turned_off(applied.changes)},
                                     {"failures", applied.failures}}));
}

void print_changes(const std::vector<kconfig::ConfigChange>& changes) {
  for (size_t i = 0; i < changes.size(); ++i) {
    const kconfig::ConfigChange& change = changes[i];
    if (i == 0 || changes[i - 1].cause != change.cause) {
      print("{}\n", kCauseHeadings.at(static_cast<size_t>(change.cause)));
    }
    print("  CONFIG_{} {} -> {}\n", change.option, printable(change.before),
          printable(change.after));
  }
  if (const Strings off = turned_off(changes); !off.empty())
    print("Turned off: {}\n", join(off, " "));
}

// As with make, variables may stand before the tree or after it.
kconfig::KernelTree open_tree(const Arguments& arguments) {
  Strings paths;
  std::map<std::string, std::string> variables;
  for (const std::string& word : arguments.words) {
    if (!contains(word, "=") || is_dir(word)) {
      paths.push_back(word);
    } else {
      const auto [name, value] = split_assignment(word, "the make variable");
      variables[name] = value;
    }
  }
  if (paths.size() != 1) {
    fail("usage", "expected one KERNEL_TREE, not {}\n  a fragment goes after --fragment",
         paths.size());
  }
  if (!arguments.arch.empty()) variables["ARCH"] = arguments.arch;
  return {paths[0], variables};
}

int run_apply(const Arguments& arguments) {
  const Strings required = arguments.requirements.capabilities();
  const KernelConfig fragments = read_fragments(arguments.fragments);
  const kconfig::KernelTree tree = open_tree(arguments);
  const kconfig::AppliedConfig applied = kconfig::apply_to_config(tree, fragments, required);
  const bool writes = !applied.text.empty() && !arguments.dry_run;
  if (writes) tree.replace_config(applied.text);

  const std::string& file = tree.config_file().native();
  for (const std::string& failure : applied.failures)
    console().add_error("option-not-set", failure);
  if (console().wants_json) {
    print_json(tree, applied, writes);
  } else {
    print_changes(applied.changes);
  }
  if (writes) {
    note("config-written", "{0}: {1}; the old config is {0}.old", file,
         count_of(applied.changes.size(), "change"));
  } else if (applied.failures.empty() && applied.text.empty()) {
    note("nothing-to-do", "{} has all that is required, and is left as it is", file);
  } else {
    note("nothing-written", "{} is left as it was", file);
  }
  return applied.failures.empty() ? kExitOk : kExitCheckFailed;
}

const Registration kApply(
    "kconfig apply", "Put what its config lacks into a kernel tree, and check that kconfig kept it",
    "pack kconfig apply ~/linux O=build ARCH=arm64 --require tracing", run_apply);

}  // namespace
}  // namespace pack::cli
