#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace pack::inline base {
namespace {

unsigned chosen_jobs = 0;

// Loops may nest, and all of them share the cores: a helper thread starts work only when fewer than
// jobs() threads are working. One that has started never waits for a core, so nothing deadlocks.
class Cores {
 public:
  // Returns false if `is_done` came true first.
  bool wait_for_one(const std::function<bool()>& is_done) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return is_done() || working_ < static_cast<int>(jobs()); });
    if (is_done()) return false;
    ++working_;
    return true;
  }

  void take_one() {
    const std::scoped_lock lock(mutex_);
    ++working_;
  }

  void free_one() {
    const std::scoped_lock lock(mutex_);
    --working_;
    freed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  // The main thread is one.
  int working_ = 1;
};
Cores cores;

}  // namespace

unsigned jobs() {
  if (chosen_jobs > 0) return chosen_jobs;
  cpu_set_t usable;
  if (sched_getaffinity(0, sizeof usable, &usable) != 0) return 1;
  return static_cast<unsigned>(CPU_COUNT(&usable));
}

void set_jobs(unsigned count) {
  chosen_jobs = count;
}

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next{0};
  std::mutex mutex;
  std::exception_ptr error;
  size_t error_index = count;
  const auto worker = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        next = count;
        if (index < error_index) {
          error = std::current_exception();
          error_index = index;
        }
      }
    }
  };
  const auto helper = [&] {
    if (!cores.wait_for_one([&] { return next >= count; })) return;
    worker();
    cores.free_one();
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<size_t>(jobs(), count)) helpers.emplace_back(helper);
  } catch (const std::system_error&) {
    // There is a limit on threads. Those that we have do the work.
  }
  worker();
  if (!helpers.empty()) {
    cores.free_one();
    helpers.clear();
    cores.take_one();
  }
  if (error) std::rethrow_exception(error);
}

void parallel_in_order(size_t count, const std::function<void(size_t)>& produce,
                       const std::function<void(size_t)>& consume) {
  const size_t window = size_t{4} * jobs();
  std::mutex mutex;
  std::condition_variable advanced;
  std::vector<bool> produced(count);
  size_t consumed = 0;
  bool consuming = false;
  bool failed = false;

  // Whoever finishes the item that is next in line consumes all that are ready.
  const auto step = [&](size_t index) {
    std::unique_lock lock(mutex);
    advanced.wait(lock, [&] { return failed || index < consumed + window; });
    if (failed) return;
    lock.unlock();
    produce(index);
    lock.lock();
    produced[index] = true;
    if (consuming) return;
    consuming = true;
    while (!failed && consumed < count && produced[consumed]) {
      const size_t ready = consumed;
      lock.unlock();
      consume(ready);
      lock.lock();
      ++consumed;
      advanced.notify_all();
    }
    consuming = false;
  };
  parallel_for(count, [&](size_t index) {
    try {
      step(index);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failed = true;
      advanced.notify_all();
      throw;
    }
  });
}

}  // namespace pack::inline base
