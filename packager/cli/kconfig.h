#pragma once

#include "cli/command.h"
#include "formats/kernel/config.h"

// What the `pack kconfig` commands share.

namespace pack::cli {

struct Requirements {
  Strings names;
  bool host = false;

  Parameters after(const Parameters& own);
  // With the sets expanded.
  Strings capabilities() const;
};

// Each laid over the one before.
KernelConfig read_fragments(const Strings& files);

}  // namespace pack::cli
