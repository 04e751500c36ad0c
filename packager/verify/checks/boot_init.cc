// A second boot, in which the image's own init becomes process 1.

#include "base/log.h"
#include "verify/checks/context.h"
#include "verify/guest_plan.h"

namespace pack::verify {
namespace {

std::string how_it_came_up(const vm::GuestRun& run, const vm::GuestResult& guest) {
  const std::string& path = run.own_init->path;
  const std::string& ready = run.own_init->ready;
  if (!ready.empty()) {
    return fmt::format("{} printed `{}`{}", path, ready,
                       guest.finished ? "" : ", and then shut the guest down");
  }
  return fmt::format("{} still ran when the {}; --ready TEXT tests more", path,
                     guest.never_settled ? "wait for it ended" : "guest had settled");
}

}  // namespace

CheckResult check_boot_init(Context& context, Findings& findings) {
  const std::optional<BootOptions>& boot = context.subject.boot;
  if (!boot || !boot->settings.own_init())
    return not_applicable("not asked for: --boot --own-init");
  if (!context.guest->finished) return could_not_tell("the guest did not finish");
  std::optional<vm::GuestRun> run = plan_test_boot(context, true, findings);
  if (!run) return findings.or_pass("");
  run->own_init->seconds = static_cast<unsigned>(boot->timeout_seconds);
  run->timeout_seconds = boot->timeout_seconds + kGraceSeconds;
  note("booting", "booting it again, with its own init");
  const vm::GuestResult guest = vm::run_guest(*run);

  // An init may have a job to do, say so, and power off.
  const bool has_shut_down = guest.came_up && !run->own_init->ready.empty() &&
                             guest.has_shut_down() && !guest.panic() && !guest.timed_out &&
                             !guest.failure;
  if (const std::optional<Diagnostic> failure = failure_of(*run, guest);
      failure && !has_shut_down) {
    findings.fail(failure->cause, failure->cure);
  } else {
    deliver_files(context, guest, findings);
  }
  return findings.or_pass(how_it_came_up(*run, guest));
}

}  // namespace pack::verify
