#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace pack::inline formats {

// A unified kernel image: an EFI program with a kernel, an initrd and a command line inside.
struct UnifiedKernel {
  Bytes kernel;
  // As the stub hands it to the kernel, with any microcode first.
  Bytes initrd;
  std::string command_line;
  // Those of its other profiles.
  std::vector<Bytes> other_initrds;

  // Nothing for any other file. `name` is for errors.
  static std::optional<UnifiedKernel> read(const Bytes& file, const std::string& name);
};

}  // namespace pack::inline formats
