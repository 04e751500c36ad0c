// Does each tool in the image do its work in the test boot? The trials are in the catalogue.

#include <algorithm>

#include "base/process.h"
#include "tools/catalogue.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

std::string fill_in(const std::string& text) {
  return replace_all(replace_all(text, "CALLER", GUEST_CALLER), "SCRATCH", GUEST_HOME);
}

// Returns what went wrong, continuing the tool's name. `next` moves past the trial's commands.
std::optional<std::string> judge_trial(const tools::ToolTrial& trial,
                                       std::vector<vm::TrialResult>::const_iterator& next) {
  std::optional<std::string> fault;
  for (size_t i = 0; i < trial.commands.size(); ++i) {
    const vm::TrialResult& result = *next++;
    if (fault) continue;
    if (result.status != 0) {
      fault = result.timed_out ? "did not finish in time"
                               : fmt::format("ended with status {}", result.status);
    } else if (i + 1 == trial.commands.size() && !contains(result.output, fill_in(trial.expect))) {
      fault = "ran, but never " + trial.shows;
    }
    if (fault) *fault += quote_tail(result.output, 4);
  }
  return fault;
}

}  // namespace

void add_tool_trials(const Context& context, vm::GuestRun& run) {
  for (const tools::InstalledTool& installed : tools::find_installed_tools(context.tree)) {
    const tools::ToolTrial& trial = installed.tool.trial;
    for (Strings command : trial.commands) {
      std::ranges::transform(command, command.begin(), fill_in);
      command[0] = installed.path;
      run.trials.push_back({command, trial.input});
    }
    if (!trial.sign.empty()) add_once(run.wanted, trial.sign);
  }
}

CheckResult check_boot_tools(Context& context, Findings& findings) {
  if (!context.guest) return not_applicable("not asked for: --boot");
  const vm::GuestResult& guest = *context.guest;
  if (!guest.finished) return could_not_tell("the guest did not finish");
  if (guest.trials.empty()) return not_applicable("the image has no other tool of the catalogue");

  Strings successes;
  auto next = guest.trials.cbegin();
  for (const auto& [tool, path] : tools::find_installed_tools(context.tree)) {
    if (tool.trial.commands.empty()) continue;
    const std::optional<std::string> fault = judge_trial(tool.trial, next);
    const bool unsupported = (!tool.trial.sign.empty() && !guest.files.contains(tool.trial.sign)) ||
                             std::ranges::any_of(tool.needs, [&](const std::string& capability) {
                               return context.kernel_support(capability) == Support::no;
                             });
    if (!fault) {
      successes.push_back(tool.name + " " + tool.trial.shows);
    } else if (unsupported) {
      findings.warn(fmt::format("{} does not work on this kernel: it {}", path, *fault),
                    fmt::format("`pack kconfig fragment CONFIG --require {}` prints what to set",
                                join(tool.needs, ",")));
    } else {
      findings.fail(fmt::format("{} {}", path, *fault),
                    fmt::format("`--tool {}` adds one that works", tool.name));
    }
  }
  return findings.or_pass(join(successes, "; "));
}

}  // namespace pack::verify
