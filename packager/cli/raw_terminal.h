#pragma once

namespace pack::cli {

// While it lives, each key on standard input arrives at once, Ctrl-C too, and is not echoed. The
// terminal is restored at its end, or when a signal ends the process. Any other input stays as it
// is.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  bool is_terminal_;
};

}  // namespace pack::cli
