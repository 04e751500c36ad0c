#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/text.h"
#include "image/entry.h"

namespace pack {

// What a test boot adds to an image lives here. packager/guest/init.c is the other end.
constexpr std::string_view kGuestHome = "/.pack-boot";
// That init is also the recorder and the probe, under any other name.
constexpr const char* kSpareRecorder = "/.pack-boot/pack-record";

// Under this name it calls getpriority once, for tracers to see.
constexpr const char* kCaller = "/.pack-boot/caller";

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
  Arch arch;
  Bytes kernel;
  Bytes initrd;
  uint64_t unpacked_size = 0;
  // May be empty.
  Strings command;
  // Files to bring back.
  Strings wanted;
  double timeout_seconds = 0;
  std::vector<Trial> trials{};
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
  // The command's exit status, and all that it printed.
  int status = 0;
  std::string output;
  std::map<std::string, std::string> files;
  std::vector<TrialResult> trials;
};

GuestResult run_guest(const GuestRun& run);

// The checksum that the guest gives for a file.
uint32_t guest_checksum(const Bytes& data);
// The static program that is the recorder, the probe and the init of a test boot.
Bytes guest_program(Arch arch);

}  // namespace pack
