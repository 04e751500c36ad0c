#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace pack::inline base {

// A program to run, without a shell. It runs in the C locale, with no input, and dies with us.
struct Command {
  Strings argv;
  // The Debian package that has the program, for when it is missing.
  std::string package{};
  fs::path directory{};
  // NAME=VALUE sets a variable; a bare NAME removes it.
  Strings environment{};
  std::vector<int> inherited_fds{};
  // Sees the standard output so far, ten times a second. Returning false kills the program.
  std::function<bool(std::string_view output, double seconds)> watch{};
};

struct Outcome {
  // The exit status, or 128 plus the signal.
  int status = 0;
  bool killed_by_watch = false;
  std::string output;
  std::string errors;
};

// These two are variables, so that a unit test can stand in for the host's programs.
extern std::function<std::optional<fs::path>(const std::string& name)> find_program;
extern std::function<Outcome(const Command&)> run_program;

// Fails with the package to install.
fs::path require_program(const std::string& name, const std::string& package);
// Gives the standard output; an exit status other than 0 is an error that quotes the program.
std::string run_or_fail(const Command& command);

// The last lines of a program's output, each on a new line and indented for a diagnostic.
std::string quote_tail(std::string_view output, size_t lines);

}  // namespace pack::inline base
