#include "vm/qemu.h"

#include <unistd.h>

#include <chrono>

#include "base/error.h"
#include "base/log.h"
#include "vm/child.h"
#include "vm/guest/protocol.h"
#include "vm/host_clock.h"
#include "vm/host_ports.h"
#include "vm/kvm_failure.h"

namespace pack::vm {
namespace {

// Under nested virtualisation /dev/kvm can open and then run a hundred times slower than TCG.
// With a KVM that works, a kernel prints its first line well within this time.
constexpr double kKvmSignOfLifeSeconds = 2;
constexpr int kLookIntervalMs = 10;
// With its NUL.
constexpr size_t kCommandLineSize = 2048;

struct Board {
  const char* machine;
  const char* emulated_cpu;
  const char* console;
  const char* package;
};

Board board_for(Arch arch, Bus bus) {
  // Without ACPI, QEMU lists this board's devices on the command line.
  if (arch == Arch::x86_64 && bus != Bus::pci) {
    return {bus == Bus::mmio_by_firmware ? "microvm,rtc=on" : "microvm,rtc=on,acpi=off", "max",
            "console=ttyS0 earlyprintk=ttyS0 reboot=t", "qemu-system-x86"};
  }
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
std::string clock_parameters(const Machine& machine) {
  if (machine.arch != Arch::x86_64) return "";
  // The counter is the host's, but with -icount it counts the guest's nanoseconds.
  const Strings& more = machine.devices.qemu_arguments;
  const std::optional<uint64_t> khz =
      has(more, "-icount") || has(more, "--icount") ? 1'000'000 : host_tsc_khz();
  return khz ? fmt::format(" tsc_early_khz={} tsc=reliable no_timer_check", *khz) : "";
}

void add_option(Strings& argv, const char* flag, std::string value) {
  argv.emplace_back(flag);
  argv.push_back(std::move(value));
}

void add_devices(const Devices& devices, Strings& argv) {
  const bool is_pci = devices.bus == Bus::pci;
  for (size_t i = 0; i < devices.disks.size(); ++i) {
    const VirtioDisk& disk = devices.disks[i];
    // A relative name could pass for a protocol, such as `nbd:`.
    add_option(argv, "-drive",
               fmt::format("if=none,id=disk{},format={},snapshot={},file={}", i,
                           disk.is_qcow2 ? "qcow2" : "raw", disk.keeps_writes ? "off" : "on",
                           replace_all(fs::absolute(disk.file).native(), ",", ",,")));
    add_option(argv, "-device",
               fmt::format("virtio-blk-{},drive=disk{}{}", is_pci ? "pci" : "device", i,
                           disk.serial.empty() ? "" : ",serial=" + disk.serial));
  }
  if (devices.forwards.empty()) return;
  std::string network = "user,id=network,restrict=on,ipv6=off";
  for (const auto& [host_port, guest_port] : devices.forwards) {
    network += fmt::format(",hostfwd=tcp:127.0.0.1:{}-{}:{}", host_port, GUEST_ADDRESS, guest_port);
  }
  add_option(argv, "-netdev", network);
  add_option(argv, "-device",
             fmt::format("virtio-net-{},netdev=network,mac={}", is_pci ? "pci,romfile=" : "device",
                         GUEST_CARD));
}

void prepare_for_load(const Child& qemu, const std::vector<Forward>& forwards) {
  if (forwards.empty() || let_connections_queue(qemu.pid(), forwards)) return;
  note("short-queue",
       "clients that connect to a forwarded port at the same moment may stall\n"
       "  open connections one by one; pack can prevent this from Linux 5.6 on, and in a container "
       "only with CAP_SYS_PTRACE");
}

// Returns false if KVM was asked for and the guest never ran. The watcher has then heard nothing.
bool attempt(const Machine& machine, bool kvm, MachineWatcher& watcher) {
  using State = MachineWatcher::State;
  const GuestMemory memory(machine.memory);
  Child qemu(qemu_command(machine, kvm, memory),
             board_for(machine.arch, machine.devices.bus).package,
             {memory.fd(), machine.kernel, machine.initrd});
  const auto start = std::chrono::steady_clock::now();
  std::string console;
  bool is_alive = false;
  State state = State::unheard;
  while (state != State::over && !qemu.has_ended()) {
    console += qemu.exchange(is_alive || !kvm ? watcher.input() : -1,
                             state == State::busy ? 1 : kLookIntervalMs);
    if (!is_alive && (state != State::unheard || contains(console, "Linux version"))) {
      is_alive = true;
      if (!qemu.has_ended()) prepare_for_load(qemu, machine.devices.forwards);
    }
    if (is_alive || !kvm) watcher.on_console(std::exchange(console, {}));
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    state = watcher.look(memory, seconds);
    if (kvm && !is_alive && state == State::unheard && seconds > kKvmSignOfLifeSeconds) {
      return false;
    }
  }
  const bool has_failed = qemu.has_ended() && qemu.finish() != 0;
  if (has_failed && !is_alive && state == State::unheard) {
    if (kvm) return false;
    fail("guest-failed", "QEMU could not start the kernel{}", quote_tail(qemu.error_text(), 4));
  }
  watcher.look_at_remains(memory);
  if (has_failed) watcher.on_crash(qemu.error_text());
  return true;
}

}  // namespace

Strings qemu_command(const Machine& machine, bool kvm, const GuestMemory& memory) {
  const Board board = board_for(machine.arch, machine.devices.bus);
  const std::string line = fmt::format("{} panic=-1{} {}", board.console, clock_parameters(machine),
                                       machine.command_line);
  if (line.size() >= kCommandLineSize) {
    fail("bad-value", "the kernel's command line would have {} bytes\n  it takes {} at most",
         line.size(), kCommandLineSize - 1);
  }
  Strings argv{"qemu-system-" + to_string(machine.arch), "-nodefaults", "-no-user-config",
               "-no-reboot"};
  add_option(argv, "-display", "none");
  add_option(argv, "-nic", "none");
  add_option(argv, "-serial", machine.has_escape_key ? "mon:stdio" : "stdio");
  add_option(argv, "-accel", kvm ? "kvm" : "tcg");
  add_option(argv, "-cpu", kvm ? "host" : board.emulated_cpu);
  add_option(argv, "-machine", fmt::format("{},memory-backend=ram", board.machine));
  // A kernel without ACPI finds its processors in the MP table, which lists one for each socket.
  add_option(argv, "-smp",
             machine.arch == Arch::x86_64 ? fmt::format("{0},sockets={0}", machine.cpus)
                                          : std::to_string(machine.cpus));
  add_option(argv, "-m", fmt::format("{}M", memory.size() / kMiB));
  add_option(argv, "-object",
             fmt::format("memory-backend-file,id=ram,share=on,size={},mem-path=/proc/self/fd/{}",
                         memory.size(), memory.fd()));
  add_option(argv, "-kernel", fmt::format("/proc/self/fd/{}", machine.kernel));
  add_option(argv, "-initrd", fmt::format("/proc/self/fd/{}", machine.initrd));
  add_option(argv, "-append", line);
  add_devices(machine.devices, argv);
  argv.insert(argv.end(), machine.devices.qemu_arguments.begin(),
              machine.devices.qemu_arguments.end());
  return argv;
}

std::string run_machine(const Machine& machine, MachineWatcher& watcher) {
  for (const Forward& forward : machine.devices.forwards) require_free_port(forward.host_port);
  const std::string choice = environment("PACK_ACCEL").value_or("auto");
  const bool may_use_kvm = index_among({"auto", "tcg"}, choice, "PACK_ACCEL") == 0;
  std::optional<KvmFailure> new_failure;
  if (may_use_kvm && machine.arch == host_arch() && access("/dev/kvm", R_OK | W_OK) == 0) {
    const KvmFailure failure(machine);
    if (failure.is_remembered()) {
      note("no-kvm", "this kernel did not start under KVM earlier today, so QEMU emulates");
    } else {
      if (attempt(machine, true, watcher)) return "KVM";
      note("no-kvm", "the guest does not start under KVM, so QEMU emulates");
      new_failure = failure;
    }
  }
  attempt(machine, false, watcher);
  // Only now is it known that QEMU can start this machine at all.
  if (new_failure) new_failure->remember();
  return "TCG";
}

}  // namespace pack::vm
