#include "base/interrupt.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <map>
#include <mutex>

#include "base/directory.h"

namespace pack::inline base {
namespace {

constexpr int kLongestWaitMs = 2000;

// Changed only while signals are held, so that no thread is ever stopped halfway through a change.
// It is never destroyed, because a signal may come during exit.
auto& litter = *new std::map<std::string, Removal>;
std::mutex litter_mutex;

std::atomic<int> threads_arrived{0};
pid_t owner = 0;

using Clock = std::chrono::steady_clock;
std::atomic<bool> interrupt_may_wait{false};
std::atomic<Clock::time_point> first_interrupt;

// Each of them lands in abandon_work, and stays there.
void stop_other_threads(int signal) {
  for (int waited = 0; waited < kLongestWaitMs; ++waited) {
    int threads = 0;
    for_each_name(open_folder(AT_FDCWD, "/proc/self/task"), [&](std::string_view name, bool) {
      pid_t thread = 0;
      std::from_chars(name.data(), name.data() + name.size(), thread);
      if (thread != gettid()) tgkill(getpid(), thread, signal);
      ++threads;
    });
    if (threads_arrived >= threads) return;
    poll(nullptr, 0, 1);
  }
}

// Returns whether this one waits. `timeout` and sudo may deliver one Ctrl-C twice.
bool note_interrupt() {
  const Clock::time_point now = Clock::now();
  Clock::time_point first{};
  return first_interrupt.compare_exchange_strong(first, now) ||
         now - first < std::chrono::seconds(1);
}

void on_signal(int signal) {
  if (signal == SIGINT && interrupt_may_wait && note_interrupt()) return;
  // That Ctrl-C also ended the rest of the pipeline.
  if (signal == SIGPIPE && is_interrupt_waiting()) return;
  // Between fork and exec, a child has this handler too.
  if (getpid() == owner) abandon_work(signal);
  // A shell stops its script only if the program dies of the signal.
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  // Process 1 of a container is immune to that.
  _exit(128 + signal);
}

}  // namespace

void clean_up_on_signals() {
  owner = getpid();
  for (const int signal : kEndingSignals) {
    struct sigaction action {};
    // What nohup or a shell has switched off stays off.
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

void let_interrupt_wait() {
  interrupt_may_wait = true;
}

bool is_interrupt_waiting() {
  return first_interrupt.load() != Clock::time_point();
}

void end_if_interrupt_waits() {
  interrupt_may_wait = false;
  if (is_interrupt_waiting()) raise(SIGINT);
}

void abandon_work(int signal) {
  if (threads_arrived++ > 0) {
    for (;;) pause();
  }
  stop_other_threads(signal);
  // Backwards, what is in a directory comes before it.
  std::for_each(litter.rbegin(), litter.rend(), [](const auto& item) {
    if (item.second == Removal::if_empty) {
      rmdir(item.first.c_str());
    } else {
      remove_under(AT_FDCWD, item.first.c_str());
    }
  });
}

void remove_if_interrupted(const std::string& path, Removal removal) {
  const HeldSignals held;
  const std::scoped_lock lock(litter_mutex);
  litter[path] = removal;
}

void keep_if_interrupted(const std::string& path) {
  const HeldSignals held;
  const std::scoped_lock lock(litter_mutex);
  litter.erase(path);
}

HeldSignals::HeldSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

HeldSignals::~HeldSignals() {
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

}  // namespace pack::inline base
