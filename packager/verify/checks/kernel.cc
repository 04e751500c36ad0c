// Can the kernel do what the image asks of it?

#include "kconfig/capabilities.h"
#include "tools/catalogue.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

void judge_capability(Context& context, const std::string& capability, Status gravity,
                      const std::string& user, Findings& findings) {
  if (!context.kernel_config) return;
  const kconfig::Verdict verdict = kconfig::judge(*context.kernel_config, capability);
  if (verdict.support == Support::no) {
    findings.add(gravity, fmt::format("the kernel lacks {}{}: {}", capability, user, verdict.loses),
                 context.how_to_enable(capability) +
                     (gravity == Status::warn ? "; `pack-record` samples stacks without it" : ""));
  } else if (verdict.support == Support::unknown && gravity == Status::fail) {
    findings.warn(
        fmt::format("the config is a fragment, and does not say whether the kernel has {}",
                    capability),
        "give the whole .config");
  }
}

}  // namespace

CheckResult check_kernel_config(Context& context) {
  const Subject& subject = context.subject;
  const bool must_profile = subject.perf == PerfExpectation::present;
  if (subject.kernel == nullptr) return skipped("no kernel is known");
  Findings findings;
  if (!subject.kernel->config) {
    if (!must_profile && subject.required_capabilities.empty()) {
      return skipped("no kernel config is known");
    }
    findings.warn("the kernel's config is not known, so nothing says that it can do what is asked",
                  "name it with `kernel.config` or --kernel-config");
    return findings.or_pass("");
  }

  Strings required = must_profile ? kconfig::expand_capability("profiling") : Strings();
  for (const std::string& capability : subject.required_capabilities) {
    add_once(required, capability);
  }
  for (const std::string& capability : required) {
    judge_capability(context, capability, Status::fail, "", findings);
  }
  Strings judged = required;
  for (const auto& [tool, path] : tools::find_installed_tools(context.tree)) {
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
