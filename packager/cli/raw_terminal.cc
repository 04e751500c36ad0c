#include "cli/raw_terminal.h"

#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>

#include "base/interrupt.h"

namespace pack::cli {
namespace {

termios settings_before;
std::array<struct sigaction, NSIG> actions_before;

void restore() {
  // A guest's firmware switches line wrapping off, and a program in it may leave more behind.
  constexpr std::string_view kPlainScreen = "\x1b[0m\x1b[?7h\x1b[?25h";
  // Without the flush, keys that were meant for the guest would go to the host's shell.
  tcflush(STDIN_FILENO, TCIFLUSH);
  tcsetattr(STDIN_FILENO, TCSANOW, &settings_before);
  for (const int signal : kEndingSignals) {
    sigaction(signal, &actions_before[static_cast<size_t>(signal)], nullptr);
  }
  if (isatty(STDOUT_FILENO) != 0) {
    [[maybe_unused]] const ssize_t count =
        write(STDOUT_FILENO, kPlainScreen.data(), kPlainScreen.size());
  }
}

void restore_and_pass_on(int signal) {
  restore();
  raise(signal);
}

}  // namespace

RawTerminal::RawTerminal() : is_terminal_(tcgetattr(STDIN_FILENO, &settings_before) == 0) {
  if (!is_terminal_) return;
  struct sigaction action {};
  action.sa_handler = restore_and_pass_on;
  sigfillset(&action.sa_mask);
  for (const int signal : kEndingSignals) {
    struct sigaction& before = actions_before[static_cast<size_t>(signal)];
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  termios raw = settings_before;
  cfmakeraw(&raw);
  // pack's own messages still need their line ends.
  raw.c_oflag = settings_before.c_oflag;
  tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

RawTerminal::~RawTerminal() {
  if (is_terminal_) restore();
}

}  // namespace pack::cli
