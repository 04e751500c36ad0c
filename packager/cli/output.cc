#include "cli/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace pack::cli {
namespace {

std::atomic<bool> progress_is_shown{false};
bool result_has_begun = false;

void erase_progress() {
  if (progress_is_shown.exchange(false)) std::fputs("\r\033[K", stderr);
}

}  // namespace

bool is_terminal(int fd) {
  return isatty(fd) != 0 && environment("TERM").value_or("dumb") != "dumb";
}

// A line that wraps could not be overwritten.
void overwrite_progress(std::string_view text) {
  winsize window{};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const size_t room = is_known ? window.ws_col - 1U : 79;
  std::string line = printable(text).substr(0, room);
  while (!is_utf8(line)) line.pop_back();
  std::fputs(("\r\033[K" + line).c_str(), stderr);
  progress_is_shown = true;
}

void print_aside(std::string_view text) {
  erase_progress();
  std::fwrite(text.data(), 1, text.size(), stderr);
}

bool has_printed() {
  return result_has_begun;
}

void print_raw(std::string_view bytes) {
  erase_progress();
  result_has_begun = true;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) {
    fail_errno("write to", "standard output");
  }
}

void finish_output() {
  erase_progress();
  if (std::fflush(stdout) != 0) fail_errno("write to", "standard output");
}

std::string coloured(const std::string& text, Colour colour, int fd) {
  if (!is_terminal(fd) || environment("NO_COLOR")) return text;
  return fmt::format("\033[{}m{}\033[0m", static_cast<int>(colour), text);
}

}  // namespace pack::cli
