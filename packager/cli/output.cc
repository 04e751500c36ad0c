#include "cli/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>

#include "base/files.h"
#include "cli/command.h"

namespace pack {
namespace {

constexpr size_t kMostProblemsShown = 20;

bool is_terminal(int fd) {
  return isatty(fd) != 0 && environment("TERM").value_or("dumb") != "dumb";
}

std::atomic<bool> progress_is_shown{false};

void erase_progress() {
  if (progress_is_shown.exchange(false)) std::fputs("\r\033[K", stderr);
}

// A line that wraps could not be overwritten.
void show_progress(std::string_view message) {
  winsize window{};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const size_t room = is_known ? window.ws_col - 1U : 79;
  std::string line = printable(message).substr(0, room);
  while (!is_utf8(line)) line.pop_back();
  std::fputs(("\r\033[K" + line).c_str(), stderr);
  progress_is_shown = true;
}

// Names from images and manifests end up in messages, and must not steer the terminal.
void print_diagnostic(const std::string& label, std::string_view message) {
  erase_progress();
  const std::string text = label + printable(message, "\n") + "\n";
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

void print_raw(std::string_view bytes) {
  erase_progress();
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

void print_log(LogLevel level, std::string_view message) {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point last_shown;
  const bool live = is_terminal(STDERR_FILENO);
  const auto pause = std::chrono::milliseconds(live ? 100 : 10'000);
  if (level == LogLevel::progress && Clock::now() - last_shown < pause) return;
  last_shown = Clock::now();
  if (level == LogLevel::progress && live) return show_progress(message);
  print_diagnostic(
      level == LogLevel::warning ? coloured("warning: ", Colour::yellow, STDERR_FILENO) : "",
      message);
}

void print_error(std::string_view message) {
  print_diagnostic(coloured("error: ", Colour::red, STDERR_FILENO), message);
}

int report_checks(const std::vector<CheckResult>& checks) {
  for (const CheckResult& check : checks) {
    const std::string text =
        fmt::format("[{}] {}", check.id, replace_all(check.message, "\n", "\n  "));
    if (check.status == Status::warn) warn("{}", text);
    if (check.status == Status::fail) print_error(text);
  }
  return all_passed(checks) ? kExitOk : kExitCheckFailed;
}

int report_problems(const std::string& name, const Initrd& initrd) {
  int status = kExitOk;
  for (size_t i = 0; i < initrd.problems.size(); ++i) {
    const UnpackProblem& problem = initrd.problems[i];
    const bool stops = problem.kind == UnpackProblem::Kind::stops ||
                       problem.kind == UnpackProblem::Kind::stops_since_7_2;
    if (stops) status = kExitCheckFailed;
    if (i < kMostProblemsShown || stops) {
      warn("{}: {}", name, replace_all(problem.message, "\n", "\n  "));
    }
  }
  if (initrd.problems.size() > kMostProblemsShown) {
    warn("{}: {} problems in all", name, initrd.problems.size());
  }
  return status;
}

}  // namespace pack
