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
