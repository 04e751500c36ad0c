#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "archive/initrd.h"
#include "base/log.h"
#include "checks/checks.h"

// Results go to standard output; progress and diagnostics to standard error.

namespace pack {

void print_raw(std::string_view bytes);

template <typename... Args>
void print(fmt::format_string<Args...> format, Args&&... args) {
  print_raw(fmt::format(format, std::forward<Args>(args)...));
}

// Fails if anything that was printed could not be written.
void finish_output();

enum class Colour { red = 31, green = 32, yellow = 33, grey = 90 };
// Only where `fd` is a terminal and NO_COLOR is not set.
std::string coloured(const std::string& text, Colour colour, int fd);

void print_log(LogLevel level, std::string_view message);
void print_error(std::string_view message);

// Prints a build's warnings and failures as diagnostics, and returns its exit status.
int report_checks(const std::vector<CheckResult>& checks);

// Warns of each place where the kernel would stop or drop an entry. Returns the exit status that
// this leaves a command with.
int report_problems(const std::string& name, const Initrd& initrd);

}  // namespace pack
