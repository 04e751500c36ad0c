#pragma once

#include <optional>
#include <string>

#include "formats/image/tree.h"

namespace pack::verify {

// What `#!/usr/bin/env ...` will start. The kernel hands env the rest of the line as one word.
struct EnvCall {
  // Nothing if the interpreter is not env.
  static std::optional<EnvCall> of(const Entry& script, const std::string& interpreter);

  // Where the env at this path finds the program.
  std::optional<std::string> find(const Tree& tree, const std::string& env, bool is_init) const;

  // Empty if only the environment can tell.
  std::string program;
  // It needs -S.
  bool splits = false;
  // If the line sets it.
  std::optional<std::string> path{};
};

}  // namespace pack::verify
