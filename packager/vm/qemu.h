#pragma once

#include <string>

#include "base/arch.h"
#include "vm/devices.h"
#include "vm/guest_memory.h"

namespace pack::vm {

struct Machine {
  Arch arch = Arch::x86_64;
  // Open files, which need no name, so that nothing is left of them however pack ends.
  int kernel = -1;
  int initrd = -1;
  std::string command_line;
  uint64_t memory = 0;
  unsigned cpus = 1;
  Devices devices;
  // Ctrl-A on the console's input then leads to QEMU's own commands.
  bool has_escape_key = false;
};

// Follows a machine while it runs.
class MachineWatcher {
 public:
  enum class State {
    // Nothing shows yet that the guest runs.
    unheard,
    quiet,
    // It is to be looked at again at once.
    busy,
    over,
  };

  virtual ~MachineWatcher() = default;
  virtual void on_console(std::string_view text) = 0;
  // The descriptor that is now the console's input, or -1.
  virtual int input() const = 0;
  // Called a hundred times a second.
  virtual State look(const GuestMemory& memory, double seconds) = 0;
  // Called once the machine has stopped.
  virtual void look_at_remains(const GuestMemory& memory) = 0;
  // Called after that if QEMU itself failed, with what it said.
  virtual void on_crash(const std::string& errors) = 0;
};

Strings qemu_command(const Machine& machine, bool kvm, const GuestMemory& memory);

// Runs a guest until it reboots or powers off, or the watcher has seen enough. Returns "KVM" or
// "TCG".
std::string run_machine(const Machine& machine, MachineWatcher& watcher);

}  // namespace pack::vm
