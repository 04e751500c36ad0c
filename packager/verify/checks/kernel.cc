// Can the kernel do what the image asks of it?

#include <algorithm>

#include "kconfig/capabilities.h"
#include "tools/catalogue.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

// `user` continues "the kernel lacks CAPABILITY".
void judge_capability(const Context& context, const std::string& capability, Status gravity,
                      const std::string& user, Findings& findings) {
  const kconfig::Verdict verdict = kconfig::judge(*context.kernel_config, capability);
  if (verdict.support == Support::no) {
    findings.add(gravity, fmt::format("the kernel lacks {}{}: {}", capability, user, verdict.loses),
                 context.how_to_enable(capability) +
                     (gravity == Status::warn ? "; `pack-record` samples stacks without it" : ""));
  } else if (verdict.support == Support::unknown) {
    const std::string doubt =
        "the config is a fragment, and does not say whether the kernel has " + capability;
    if (gravity == Status::warn) return findings.leave_open(doubt);
    findings.add(Status::warn, doubt, "give the whole .config", Verdict::unknown);
  }
}

}  // namespace

CheckResult check_kernel_config(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  const bool must_profile = subject.perf == PerfExpectation::present;
  Strings required = must_profile ? kconfig::expand_capability("profiling") : Strings();
  for (const std::string& capability : subject.required_capabilities) {
    add_once(required, capability);
  }
  const std::vector<tools::InstalledTool> installed = tools::find_installed_tools(context.tree);
  if (!context.kernel_config) {
    const char* why =
        subject.kernel != nullptr ? "no kernel config is known" : "no kernel is known";
    const auto needs_some = [](const auto& found) { return !found.tool.needs.empty(); };
    if (required.empty() && std::ranges::none_of(installed, needs_some)) return not_applicable(why);
    if (required.empty() || subject.kernel == nullptr) return could_not_tell(why);
    findings.add(Status::warn,
                 "the kernel's config is not known, so nothing says that it can do what is asked",
                 "name it with `kernel.config` or --kernel-config", Verdict::unknown);
    return findings.or_pass("");
  }

  for (const std::string& capability : required) {
    judge_capability(context, capability, Status::fail, "", findings);
  }
  Strings judged = required;
  for (const auto& [tool, path] : installed) {
    for (const std::string& capability : tool.needs) {
      if (has(required, capability)) continue;
      judge_capability(context, capability, Status::warn,
                       fmt::format(", which {} needs", tool.name), findings);
      judged.push_back(capability);
    }
  }
  for (const char* limiting : {"tracepoints", "scripts"}) {
    if (must_profile && !has(judged, limiting))
      judge_capability(context, limiting, Status::warn, "", findings);
  }
  return findings.or_pass(required.empty() ? "nothing special is asked of the kernel"
                                           : "the kernel has " + join(required, ", "));
}

}  // namespace pack::verify
