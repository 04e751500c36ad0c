#pragma once

#include "verify/guest_plan.h"

// `pack run`: the image with its own init, for one command or for a person at its console.

namespace pack::verify {

using OutputSink = std::function<void(bool is_error, std::string_view)>;

// The files that the settings asked for, by their paths in the guest.
struct FilesFromGuest {
  std::map<std::string, Bytes> received;
  // With the reason.
  std::map<std::string, std::string> missing;
};

struct CommandEnd {
  // Its exit status, or 128 plus the signal.
  int status = 0;
  // It was stopped because its time was over.
  bool was_stopped = false;
  FilesFromGuest files{};
};

// Runs it once the guest is up. Fails if the guest ends first.
CommandEnd run_in_guest(const Bootable& bootable, const BootSettings& settings,
                        const Strings& command, const OutputSink& on_output);

struct ConsoleEnd {
  bool timed_out = false;
  // Why the kernel panicked, if it did.
  std::optional<std::string> panic;
};

// Connects the console to a descriptor and a sink, until the guest ends.
ConsoleEnd use_console(const Bootable& bootable, const BootSettings& settings, int input,
                       const Sink& output);

}  // namespace pack::verify
