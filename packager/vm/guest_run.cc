#include "vm/guest_run.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/process.h"
#include "vm/boot_archive.h"
#include "vm/guest_watcher.h"
#include "vm/own_command_line.h"

namespace pack::vm {

uint32_t guest_checksum(const Bytes& data) {
  uint32_t sum = 0;
  data.stream(
      [&](std::string_view piece) { sum = add_to_checksum(sum, piece.data(), piece.size()); });
  return sum;
}

Bytes guest_program(Arch arch) {
  return shipped_program(arch, "pack-record");
}

std::optional<std::string> GuestResult::panic() const {
  constexpr std::string_view kPanic = "Kernel panic - not syncing: ";
  constexpr std::string_view kInitEnded = "Attempted to kill init! exitcode=0x";
  const size_t at = console.rfind(kPanic);
  if (at == std::string::npos) return std::nullopt;
  const std::string_view why = split(part_of(console, at + kPanic.size()), '\n').at(0);
  const std::optional<uint64_t> code = why.starts_with(kInitEnded)
                                           ? parse_number(why.substr(kInitEnded.size(), 8), 16)
                                           : std::nullopt;
  if (!code) return "the kernel panicked: " + printable(why);
  return (*code & 0x7f) == 0 ? fmt::format("init exited with status {}", *code >> 8)
                             : fmt::format("init was killed by signal {}", *code & 0x7f);
}

bool GuestResult::has_shut_down() const {
  return std::ranges::any_of(
      std::array{"reboot: Power ", "reboot: System halted", "reboot: Restarting system"},
      [&](const char* words) { return contains(console, words); });
}

std::string GuestResult::last_words() const {
  return quote_tail(
      std::string_view(console).substr(0, console.find('\n', console.find("Kernel panic"))), 8);
}

std::optional<std::string> GuestResult::unpacking_error() const {
  const std::string log = kernel_log + console;
  for (const char* sign : {"Initramfs unpacking failed", "rootfs image is not initramfs"}) {
    if (const size_t at = log.find(sign); at != std::string::npos) {
      return std::string(trim(log.substr(at, log.find('\n', at) - at)));
    }
  }
  return std::nullopt;
}

uint64_t memory_to_boot(const Bytes& initrd, const Tree& tree) {
  // The root filesystem may take only half of the memory.
  return 512 * kMiB + 2 * initrd.size() + 5 * (tree.file_bytes() + 4 * kKiB * tree.size()) / 2;
}

std::function<GuestResult(const GuestRun&)> run_guest = [](const GuestRun& run) {
  std::random_device random;
  const std::string key = fmt::format("{:08x}{:08x}", random(), random());
  const Fd initrd = nameless_file();
  uint64_t initrd_size = 0;
  write_boot_archive(run, key, [&](std::string_view data) {
    write_all(initrd.get(), data, kNamelessFile);
    initrd_size += data.size();
  });
  const Fd kernel = nameless_file();
  write_all(kernel.get(), run.kernel.for_qemu(run.memory, initrd_size).view(), kNamelessFile);

  GuestWatcher watcher(run, key);
  const OwnCommandLine own(run.command_line, run.own_init.has_value());
  const std::string accelerator =
      run_machine({.arch = run.kernel.arch,
                   .kernel = kernel.get(),
                   .initrd = initrd.get(),
                   .command_line = own.for_boot(run.appended),
                   .memory = run.memory,
                   .cpus = run.cpus,
                   .devices = run.devices,
                   .has_escape_key = run.console_user && run.console_user->is_terminal},
                  watcher);
  GuestResult result = watcher.take_result();
  result.accelerator = accelerator;
  return result;
};

}  // namespace pack::vm
