#include "vm/host_clock.h"

#include <chrono>
#include <thread>

namespace pack::vm {

#ifdef __x86_64__
namespace {

using Clock = std::chrono::steady_clock;

struct Reading {
  uint64_t ticks = 0;
  Clock::time_point time;
};

// A busy host may interrupt any one attempt, so the quickest of several counts.
Reading read_both_clocks() {
  Reading best;
  uint64_t quickest = UINT64_MAX;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t before = __builtin_ia32_rdtsc();
    const Clock::time_point time = Clock::now();
    const uint64_t spent = __builtin_ia32_rdtsc() - before;
    if (spent >= quickest) continue;
    quickest = spent;
    best = {before + spent / 2, time};
  }
  return best;
}

}  // namespace

std::optional<uint64_t> host_tsc_khz() {
  const Reading first = read_both_clocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  const Reading second = read_both_clocks();
  const std::chrono::duration<double, std::milli> passed = second.time - first.time;
  return static_cast<uint64_t>(static_cast<double>(second.ticks - first.ticks) / passed.count());
}
#else
std::optional<uint64_t> host_tsc_khz() {
  return std::nullopt;
}
#endif

}  // namespace pack::vm
