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
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<size_t>(jobs(), count)) helpers.emplace_back(worker);
  } catch (const std::system_error&) {
    // There is a limit on threads. Those that we have do the work.
  }
  worker();
  helpers.clear();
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
