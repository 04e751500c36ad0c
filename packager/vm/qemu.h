#pragma once

#include <string>

#include "base/arch.h"
#include "vm/guest_memory.h"

namespace pack::vm {

struct Machine {
  Arch arch;
  fs::path kernel;
  fs::path initrd;
  std::string command_line;
  uint64_t memory;
  unsigned cpus;
  double timeout_seconds;
  // Called ten times a second, and once more at the end.
  std::function<void(const GuestMemory&, double seconds)> watch;
};

struct MachineOutcome {
  // "KVM" or "TCG".
  std::string accelerator;
  bool timed_out = false;
  std::string console;
};

// Runs a guest that has no devices but a serial port, until it reboots or its time is up.
MachineOutcome run_machine(const Machine& machine);

}  // namespace pack::vm
