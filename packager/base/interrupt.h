#pragma once

#include <array>
#include <csignal>
#include <string>

// Destructors do not run when a signal ends the process. This removes what they would have.

namespace pack::inline base {

inline constexpr std::array kEndingSignals{SIGINT,  SIGTERM, SIGHUP,  SIGPIPE, SIGQUIT,
                                           SIGABRT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};

// Makes those clean up before they end the process.
void clean_up_on_signals();

// From now on, Ctrl-C only asks for an end, so that what was done so far can be kept. One more,
// a second or more later, ends the process.
void let_interrupt_wait();
bool is_interrupt_waiting();
// Ends the process as that Ctrl-C would have, if there was one.
void end_if_interrupt_waits();

// For a handler of `signal` that is about to end the process: stops the other threads, and cleans
// up. It returns in the first thread that calls it, and never in any other.
void abandon_work(int signal);

enum class Removal { with_contents, if_empty };
void remove_if_interrupted(const std::string& path, Removal removal = Removal::with_contents);
void keep_if_interrupted(const std::string& path);

// While one lives, signals to this thread wait.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  sigset_t before_{};
};

}  // namespace pack::inline base
