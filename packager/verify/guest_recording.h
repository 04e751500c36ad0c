#pragma once

#include "verify/guest_command.h"

namespace pack::verify {

struct GuestRecordingOptions {
  // What is recorded, unless one of the next three is set. Then it only says for how long.
  Strings command;
  bool whole_guest = false;
  std::string attach;
  bool from_boot = false;
  std::optional<unsigned> duration_seconds;
  // For pack-record, which has its own defaults.
  Strings events;
  std::string frequency;
  std::string call_graph;
  bool with_waits = false;
  // Gets what the command prints, as it does.
  OutputSink on_output;
};

struct RecordingEnd {
  CommandEnd command;
  // Why the recording has no end, if it has none.
  std::optional<Diagnostic> cut_short{};
  bool is_by_interrupt = false;
  // The processes of `attach` ended, and perf with them.
  bool is_by_target = false;
};

// Boots an image and records in it. The recording goes to `recording`, a perf.data in an empty
// folder, as it comes. Fails if there is nothing to keep. Once it records, Ctrl-C ends the
// recording and leaves the caller to `end_if_interrupt_waits`.
RecordingEnd record_in_guest(const Bootable& bootable, const BootSettings& settings,
                             const GuestRecordingOptions& options, const fs::path& recording);

// pack's own program in the guest, which starts the command and so has a few of its samples.
Bytes program_in_guest(const Kernel& kernel);

// Whether `record_in_guest` wrote this file.
bool was_recorded_in_guest(const Bytes& recording);

}  // namespace pack::verify
