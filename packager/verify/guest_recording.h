#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/text.h"
#include "verify/opened_image.h"

namespace pack::verify {

struct GuestRecordingOptions {
  Strings command;
  // For pack-record, which has its own defaults.
  Strings events;
  std::string frequency;
  std::string call_graph;
  // In place of the image's own.
  std::string kernel;
  std::optional<uint64_t> memory;
  std::optional<unsigned> cpus;
  unsigned timeout_seconds = 300;
  // Gets what the command prints, as it does.
  std::function<void(bool is_error, std::string_view)> on_output;
};

struct CommandEnd {
  // Its exit status, or 128 plus the signal.
  int status = 0;
  bool timed_out = false;
};

// Boots an image, which unpacks to `tree`, and records a command in it. The recording goes to
// `recording`, a perf.data in an empty folder, and beside it what `pack report` needs of that boot.
CommandEnd record_in_guest(const OpenedImage& image, const Tree& tree,
                           const GuestRecordingOptions& options, const fs::path& recording);

// Whether that function wrote this file.
bool was_recorded_in_guest(const Bytes& recording);

}  // namespace pack::verify
