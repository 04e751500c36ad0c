#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace pack::profile {

enum class FrameKind : uint8_t { thread, user, kernel, guest_user, guest_kernel, hypervisor };

// What a thread was doing. One that is `preempted` could have run, but was pushed off its
// processor.
enum class ThreadState : uint8_t { running, blocked, preempted };

// Time on a processor, off it, or both.
enum class View : uint8_t { cpu, wait, wall };

// Some samples. Every share is one of weight.
struct Amount {
  uint64_t samples = 0;
  uint64_t weight = 0;

  Amount& operator+=(const Amount& other) {
    samples += other.samples;
    weight += other.weight;
    return *this;
  }
  bool operator==(const Amount&) const = default;
};

// How far the stacks can be trusted, and what the profile leaves out.
struct Quality {
  struct Shortfall {
    Amount amount;
    std::string cause;
    // Empty if there is none.
    std::string cure;
  };

  Amount unwound{};
  Amount unwound_and_named{};
  // Those with a frame that was found without unwind tables, and how many such frames there are.
  Amount inferred{};
  uint64_t inferred_frames = 0;
  uint64_t lost = 0;
  // The heaviest first. A sample counts once for its callers, and once for its names.
  std::vector<Shortfall> shortfalls{};
  Amount idle{};
  // With the number of their samples.
  std::map<std::string, uint64_t> other_events{};
  // Whole sentences on what else is missing from the recording, such as its end.
  std::vector<std::string> damage{};
  // Whole sentences on how to read it, such as which waits were only sampled.
  std::vector<std::string> remarks{};
};

inline std::string name_of_unnamed(const std::string& object) {
  return object.starts_with('[') ? object : "[" + object + "]";
}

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
    // In nanoseconds if `has_times`, else only an order. For a wait, when it began.
    uint64_t time = 0;
    uint32_t thread = 0;
    uint32_t stack = 0;
    // Its period: nanoseconds if `counts_time`, else events. For a wait, its length. Never 0.
    uint64_t weight = 0;
    ThreadState state = ThreadState::running;
    // It stands for many short waits around `time`, so it is no stretch of a timeline.
    bool is_pooled = false;
    auto operator<=>(const Sample&) const = default;
  };
  // What was at hand to name the code of an object.
  enum class Knowledge : uint8_t { nothing, exported_names, names, inlined_functions };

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
  // Those of `view`, in the order of time. Never empty, unless `wall` has some.
  std::vector<Sample> samples{};
  Quality quality{};
  std::map<std::string, Knowledge> objects{};
  View view = View::cpu;
  // All the time of each thread, running or waiting, in nanoseconds and in the order of time. Empty
  // if the recording has no waits. `in_view` makes `samples` of these.
  std::vector<Sample> wall{};
  Quality wait_quality{};
  Quality wall_quality{};

  bool has_waits() const { return !wall.empty(); }

  Amount total() const {
    Amount all{samples.size()};
    for (const Sample& sample : samples) all.weight += sample.weight;
    return all;
  }
  bool all_weigh(uint64_t weight) const {
    return std::ranges::all_of(samples, [&](const Sample& one) { return one.weight == weight; });
  }
  uint64_t duration_ns() const {
    uint64_t end = 0;
    for (const Sample& one : samples) {
      const bool is_stretch = one.state != ThreadState::running && !one.is_pooled;
      end = std::max(end, one.time + (is_stretch ? one.weight : 0));
    }
    return has_times && !samples.empty() ? end - samples[0].time : 0;
  }
};

// Takes what `make_profile` gave, and puts the samples and the quality of `view` in their place. It
// fails if that view has no samples.
Profile in_view(Profile profile, View view);

}  // namespace pack::profile
