#pragma once

#include "profile/model/interner.h"
#include "profile/model/profile.h"

namespace pack::profile {

std::string to_string(FrameKind kind);
std::string to_string(ThreadState state);
std::string to_string(View view);

// A function as reports show it. The name of a thread is one, and so is the reason for a wait.
struct ShownFunction : Profile::Function {
  // Wherever it appears. Two functions are equal whatever this says.
  bool is_inlined = true;
  // Of "[blocked]" and "[preempted]".
  ThreadState state = ThreadState::running;

  // What gives it its colour: "user", "kernel", "blocked".
  std::string category() const;
};

// Gives the samples of one or two profiles the stacks that every format shows: the thread's name,
// the frames, and for a wait whether the thread had blocked or was preempted.
class ShownStacks {
 public:
  struct Frame {
    uint32_t function = 0;
    // Null for one that the profile does not have.
    const Profile::Frame* source = nullptr;
  };

  // It adds to `functions`, each of them once.
  explicit ShownStacks(std::vector<ShownFunction>& functions)
      : functions_(functions), interner_(functions) {}

  // The samples that follow are of this one.
  void turn_to(const Profile& profile);
  // Samples with the same key have the same stack.
  uint64_t key_of(const Profile::Sample& sample) const;
  // From the thread's name to the innermost.
  std::vector<Frame> frames_of(const Profile::Sample& sample);
  std::vector<uint32_t> functions_of(const Profile::Sample& sample);
  // Empty if no DWARF says.
  const std::string& file_of(const Frame& frame) const;

  // The order of flame graphs: by the names, and a stack before those that continue it.
  static bool is_before(const std::vector<ShownFunction>& functions, const std::vector<uint32_t>& a,
                        const std::vector<uint32_t>& b);

 private:
  uint32_t index_of(const ShownFunction& function);

  std::vector<ShownFunction>& functions_;
  Interner<ShownFunction> interner_;
  const Profile* profile_ = nullptr;
  std::vector<uint32_t> of_frame_;
  std::vector<uint32_t> of_thread_;
};

}  // namespace pack::profile
