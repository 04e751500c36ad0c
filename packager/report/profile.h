#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace pack {

enum class FrameKind : uint8_t { thread, user, kernel, guest_user, guest_kernel, hypervisor };
std::string to_string(FrameKind kind);

// A function, or at the root of each stack the thread's name.
struct Frame {
  // For code that has none, where it is, in brackets: "[libc.so.6]".
  std::string name;
  // "libc.so.6", "[kernel]", "[virtio_blk]"
  std::string object;
  FrameKind kind = FrameKind::user;
  // Wherever it appears.
  bool is_inlined = false;
};

struct Counts {
  uint64_t samples = 0;
  // The sum of their periods: nanoseconds or events.
  uint64_t weight = 0;
  // The same in the recording that this one is compared with.
  uint64_t samples_before = 0;
  uint64_t weight_before = 0;

  Counts& operator+=(const Counts& other);
};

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

// Named stacks and how often each was seen. Every output format is made from this alone.
class Profile {
 public:
  // Indexes of frames, from the thread's name to the innermost function.
  using Stack = std::vector<uint32_t>;

  uint32_t add_frame(const Frame& frame);
  void add_stack(const Stack& stack, const Counts& counts);
  // Makes `before` the recording that this one is compared with.
  void compare_with(const Profile& before);

  const std::vector<Frame>& frames() const { return frames_; }
  const std::map<Stack, Counts>& stacks() const { return stacks_; }
  const Counts& total() const { return total_; }
  bool is_comparison() const { return !name_before.empty(); }
  // "perf.data: 581 samples of cpu-clock over 2.9 s"
  std::string headline() const;

  std::string name;
  std::string name_before;
  std::string event;
  bool counts_time = false;
  uint64_t duration_ns = 0;
  Quality quality;

 private:
  std::vector<Frame> frames_;
  std::map<std::tuple<std::string, std::string, FrameKind>, uint32_t> frame_numbers_;
  std::map<Stack, Counts> stacks_;
  Counts total_;
};

// From 0 to 100; 0 of nothing is 0.
double percent(uint64_t part, uint64_t whole);

}  // namespace pack
