// Does each tool in the image do its work in the test boot? The trials are in the catalogue.

#include <algorithm>
#include <span>

#include "base/process.h"
#include "tools/catalogue.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

std::string fill_in(const std::string& text) {
  return replace_all(replace_all(text, "CALLER", GUEST_CALLER), "SCRATCH", GUEST_HOME);
}

// Returns what went wrong, continuing the tool's name. Each command of the trial has a result.
std::optional<std::string> judge_trial(const tools::ToolTrial& trial,
                                       std::span<const vm::TrialResult> results) {
  for (const auto& [status, timed_out, output] : results) {
    if (status == 0) continue;
    return (timed_out ? "did not finish in time" : fmt::format("ended with status {}", status)) +
           quote_tail(output, 4);
  }
  if (contains(results.back().output, fill_in(trial.expect))) return std::nullopt;
  return "ran, but never " + trial.shows + quote_tail(results.back().output, 4);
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
  std::span unjudged(guest.trials);
  for (const auto& [tool, path] : tools::find_installed_tools(context.tree)) {
    if (tool.trial.commands.empty()) continue;
    const auto fault = judge_trial(tool.trial, unjudged.first(tool.trial.commands.size()));
    unjudged = unjudged.subspan(tool.trial.commands.size());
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
