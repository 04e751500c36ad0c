#include "vm/qemu.h"

#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "vm/host_clock.h"

namespace pack::vm {
namespace {

// Under nested virtualisation /dev/kvm can open and then run a hundred times slower than TCG.
// With a KVM that works, a kernel prints its first line well within this time.
constexpr double kKvmSignOfLifeSeconds = 2;

struct Board {
  const char* machine;
  const char* emulated_cpu;
  const char* console;
  const char* package;
};

Board board_for(Arch arch) {
  if (arch == Arch::x86_64) {
    return {"pc", "max", "console=ttyS0 earlyprintk=ttyS0", "qemu-system-x86"};
  }
  // The architected pointer authentication is very slow to emulate.
  if (arch == Arch::aarch64) {
    return {"virt,gic-version=max", "max,pauth-impdef=on", "console=ttyAMA0 earlycon",
            "qemu-system-arm"};
  }
  return {"virt", "rv64", "console=ttyS0 earlycon", "qemu-system-misc"};
}

// A kernel measures its time-stamp counter against an emulated timer, which fails on a busy host
// unless ACPI offers a better one. It then keeps time by the tick, and perf samples no faster.
std::string clock_parameters(Arch arch) {
  const std::optional<uint64_t> khz = arch == Arch::x86_64 ? host_tsc_khz() : std::nullopt;
  return khz ? fmt::format(" tsc_early_khz={} tsc=reliable no_timer_check", *khz) : "";
}

// Nothing if KVM was asked for and does not work.
std::optional<MachineOutcome> attempt(const Machine& machine, bool kvm) {
  const Board board = board_for(machine.arch);
  const GuestMemory memory(machine.memory);
  // A kernel without ACPI finds its processors in the MP table, which lists one for each socket.
  const std::string processors = machine.arch == Arch::x86_64
                                     ? fmt::format("{0},sockets={0}", machine.cpus)
                                     : std::to_string(machine.cpus);
  bool stalled = false;
  const Outcome outcome = run_program(
      {.argv = {"qemu-system-" + to_string(machine.arch),
                "-nodefaults",
                "-no-user-config",
                "-no-reboot",
                "-display",
                "none",
                "-nic",
                "none",
                "-serial",
                "stdio",
                "-accel",
                kvm ? "kvm" : "tcg",
                "-cpu",
                kvm ? "host" : board.emulated_cpu,
                "-machine",
                fmt::format("{},memory-backend=ram", board.machine),
                "-smp",
                processors,
                "-m",
                fmt::format("{}M", memory.size() / kMiB),
                "-object",
                fmt::format("memory-backend-file,id=ram,share=on,size={},mem-path=/proc/self/fd/{}",
                            memory.size(), memory.fd()),
                "-kernel",
                machine.kernel,
                "-initrd",
                machine.initrd,
                "-append",
                fmt::format("{} panic=-1{} {}", board.console, clock_parameters(machine.arch),
                            machine.command_line)},
       .package = board.package,
       .inherited_fds = {memory.fd()},
       .watch = [&](std::string_view console, double seconds) {
         stalled = kvm && seconds > kKvmSignOfLifeSeconds && !contains(console, "Linux version");
         machine.watch(memory, seconds);
         return !stalled && seconds < machine.timeout_seconds;
       }});
  const bool refused = outcome.status != 0 && !outcome.killed_by_watch;
  if (kvm && (stalled || refused)) return std::nullopt;
  if (refused)
    fail("guest-failed", "QEMU could not start the kernel{}", quote_tail(outcome.errors, 4));
  machine.watch(memory, 0);
  return MachineOutcome{kvm ? "KVM" : "TCG", outcome.killed_by_watch, outcome.output};
}

}  // namespace

MachineOutcome run_machine(const Machine& machine) {
  const std::string choice = environment("PACK_ACCEL").value_or("auto");
  const bool may_use_kvm = index_among({"auto", "tcg"}, choice, "PACK_ACCEL") == 0;
  std::optional<MachineOutcome> outcome;
  if (may_use_kvm && machine.arch == host_arch() && access("/dev/kvm", R_OK | W_OK) == 0) {
    outcome = attempt(machine, true);
    if (!outcome) {
      note("no-kvm", "KVM does not work here, so QEMU emulates; PACK_ACCEL=tcg skips this attempt");
    }
  }
  return outcome ? *outcome : attempt(machine, false).value_or(MachineOutcome());
}

}  // namespace pack::vm
