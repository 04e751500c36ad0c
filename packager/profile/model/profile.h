#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pack::profile {

enum class FrameKind : uint8_t { thread, user, kernel, guest_user, guest_kernel, hypervisor };

// How far the stacks can be trusted. All in samples.
struct Quality {
  struct Shortfall {
    uint64_t samples = 0;
    std::string cause;
    std::string cure;
  };

  uint64_t unwound = 0;
  uint64_t unwound_and_named = 0;
  // Those with a frame that was found without unwind tables, and how many such frames there are.
  uint64_t inferred = 0;
  uint64_t inferred_frames = 0;
  uint64_t lost = 0;
  // The most samples first. Each sample counts once.
  std::vector<Shortfall> shortfalls;
};

// The samples of one event, with names. Each table holds a value once, and the others refer to it
// by its index. No order depends on how many threads made the profile.
struct Profile {
  struct Function {
    // For code that has none, where it is, in brackets: "[libc.so.6]".
    std::string name;
    // "libc.so.6", "[kernel]", "[virtio_blk]"
    std::string object;
    FrameKind kind = FrameKind::user;
    bool operator==(const Function&) const = default;
  };
  // The line of a function that ran, or that made a call.
  struct Frame {
    uint32_t function = 0;
    // Where no DWARF says, the file's name is empty and the line is 0.
    uint32_t file = 0;
    uint32_t line = 0;
    bool is_inlined = false;
    bool operator==(const Frame&) const = default;
  };
  // Frames, from the outermost to the innermost. Never empty.
  using Stack = std::vector<uint32_t>;
  // A thread that changes its name is here once for each.
  struct Thread {
    std::string name;
    uint32_t pid = 0;
    uint32_t tid = 0;
    auto operator<=>(const Thread&) const = default;
  };
  struct Sample {
    // In nanoseconds if `has_times`, else only an order.
    uint64_t time = 0;
    uint32_t thread = 0;
    uint32_t stack = 0;
    // Its period: nanoseconds if `counts_time`, else events.
    uint64_t weight = 0;
    auto operator<=>(const Sample&) const = default;
  };

  std::string name;
  std::string event;
  bool counts_time = false;
  bool has_times = false;
  std::vector<std::string> files{};
  std::vector<Function> functions{};
  std::vector<Frame> frames{};
  std::vector<Stack> stacks{};
  // In the order of their names.
  std::vector<Thread> threads{};
  // In the order of time. Never empty.
  std::vector<Sample> samples{};
  Quality quality{};

  uint64_t duration_ns() const { return has_times ? samples.back().time - samples[0].time : 0; }
};

}  // namespace pack::profile
