#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

// Results go to standard output; progress and diagnostics to standard error.

namespace pack::cli {

void print_raw(std::string_view bytes);

template <typename... Args>
void print(fmt::format_string<Args...> format, Args&&... args) {
  print_raw(fmt::format(format, std::forward<Args>(args)...));
}

bool has_printed();
// Fails if anything that was printed could not be written.
void finish_output();

enum class Colour { red = 31, green = 32, yellow = 33, grey = 90 };
// Only where `fd` is a terminal and NO_COLOR is not set.
std::string coloured(const std::string& text, Colour colour, int fd);

bool is_terminal(int fd);
// To standard error.
void print_aside(std::string_view text);
void overwrite_progress(std::string_view text);

}  // namespace pack::cli
