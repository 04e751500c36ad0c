#include "verify/guest_command.h"

#include <unistd.h>

namespace pack::verify {

CommandEnd run_in_guest(const Bootable& bootable, const BootSettings& settings,
                        const Strings& command, const OutputSink& on_output) {
  vm::GuestRun run = plan_boot(bootable, settings, true);
  run.command = command;
  run.command_seconds = run.own_init->seconds;
  run.timeout_seconds = run.own_init->seconds + run.command_seconds + kGraceSeconds;
  run.on_output = on_output;
  const vm::GuestResult guest = boot(bootable, run);
  if (const std::optional<Diagnostic> failure = failure_of(run, guest)) throw Error(*failure);
  return {guest.status, guest.command_timed_out, {guest.received, guest.not_received}};
}

ConsoleEnd use_console(const Bootable& bootable, const BootSettings& settings, int input,
                       const Sink& output) {
  vm::GuestRun run = plan_boot(bootable, settings, true);
  run.own_init->seconds = 0;
  run.timeout_seconds = settings.timeout_seconds().value_or(0);
  run.console_user = {input, isatty(input) != 0};
  run.on_console = output;
  const vm::GuestResult guest = boot(bootable, run);
  // These are QEMU's answers to Ctrl-A and then X or C.
  const bool user_took_over =
      contains(guest.console, "QEMU: Terminated") || contains(guest.console, "(qemu)");
  const bool never_started =
      !guest.init_started && !guest.timed_out && !guest.panic() && !user_took_over;
  if (guest.failure || guest.unpacking_error() || never_started)
    throw Error(*failure_of(run, guest));
  return {guest.timed_out, guest.timed_out ? std::nullopt : guest.panic()};
}

}  // namespace pack::verify
