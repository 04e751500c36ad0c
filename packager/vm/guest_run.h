#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/text.h"
#include "formats/image/tree.h"
#include "vm/boot_kernel.h"
#include "vm/guest/protocol.h"

namespace pack::vm {

// A command that runs after the main one. It is killed if it takes half of the guest's time.
struct Trial {
  Strings command;
  std::string input;
};

struct TrialResult {
  int status = 0;
  bool timed_out = false;
  std::string output;
};

// Boots an image with an init of our own, so that it needs neither its own nor a shell.
struct GuestRun {
  BootKernel kernel;
  // The image's own. What would get in the way of this boot is left out.
  std::string command_line;
  Bytes initrd;
  uint64_t memory = 0;
  unsigned cpus = 1;
  // For the whole boot.
  double timeout_seconds = 0;
  bool lists_tree = false;
  // May be empty.
  Strings command;
  // The command gets SIGINT after this long; 0 is never.
  unsigned command_seconds = 0;
  // Gets what the command prints, as it does.
  std::function<void(bool is_error, std::string_view)> on_output;
  std::vector<Trial> trials;
  // Patterns of the files to bring back.
  Strings wanted;
};

// An entry as the guest saw it. A file's data stays there: it has a size and a checksum instead.
struct GuestEntry {
  Entry entry;
  uint32_t checksum = 0;
};

struct GuestResult {
  // If not, only the next three fields hold.
  bool finished = false;
  bool timed_out = false;
  std::string accelerator;
  std::string console;
  // The tree that the kernel unpacked, before anything was mounted.
  std::map<std::string, GuestEntry> listing;
  std::string kernel_log;
  // The command's exit status, and the end of what it printed.
  int status = 0;
  bool command_timed_out = false;
  std::string output;
  std::map<std::string, std::string> files;
  std::vector<TrialResult> trials;
  // Where the machine fell short of what was asked, each with its cause and cure.
  std::vector<Diagnostic> shortfalls;

  // The console's last lines, up to a panic, quoted for a diagnostic.
  std::string last_words() const;
  // What the kernel said if it could not unpack the image. It boots all the same.
  std::optional<std::string> unpacking_error() const;
};

// A variable, so that a unit test can stand in for QEMU and the guest.
extern std::function<GuestResult(const GuestRun&)> run_guest;
// Enough to unpack an image, which holds `tree`, and to run a small program.
uint64_t memory_to_boot(const Bytes& initrd, const Tree& tree);

// The checksum that the guest gives for a file.
uint32_t guest_checksum(const Bytes& data);
// The static program that is the recorder, the probe and the init of a test boot.
Bytes guest_program(Arch arch);

}  // namespace pack::vm
