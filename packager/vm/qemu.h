#pragma once

#include <string>

#include "base/arch.h"
#include "base/files.h"

namespace pack {

struct Machine {
  Arch arch;
  fs::path kernel;
  fs::path initrd;
  std::string command_line;
  uint64_t memory;
  double timeout_seconds;
};

struct MachineOutcome {
  // "KVM" or "TCG".
  std::string accelerator;
  bool timed_out = false;
  std::string console;
  // The guest's RAM as it was at the end.
  Bytes memory;
};

// Runs a guest that has no devices but a serial port, until it reboots or its time is up.
MachineOutcome run_machine(const Machine& machine);

}  // namespace pack
