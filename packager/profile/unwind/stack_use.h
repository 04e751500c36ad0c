#pragma once

#include <map>
#include <optional>

#include "formats/code/instruction.h"
#include "formats/elf/elf_file.h"
#include "profile/unwind/frame_rule.h"

namespace pack::profile {

// What a function has done to the stack by each of its instructions, for code without unwind
// tables. It is found by following every path from the function's start, tail calls included.
class StackUse {
 public:
  // `end` is the function's, if a symbol says.
  StackUse(const ElfFile& code, uint64_t start, std::optional<uint64_t> end);

  // Before the instruction that holds `address`.
  std::optional<FrameRule> rule_at(uint64_t address) const;
  bool reaches(uint64_t address) const { return state_at(address) != nullptr; }
  // It has a jump that could go anywhere.
  bool may_leave() const { return !indirect_jumps_.empty() || is_incomplete_; }

 private:
  // All offsets count from the frame's address.
  struct State {
    unsigned size = 0;
    std::optional<int64_t> stack;
    std::optional<int64_t> frame;
    // Where the caller's values are, unless they are still in their registers.
    std::optional<int64_t> saved_frame;
    std::optional<int64_t> saved_link;
    bool link_is_lost = false;
    // RISC-V and Arm take the size of a large frame from a register.
    // These are the last few that were set, the latest first.
    std::array<std::optional<std::pair<uint8_t, int32_t>>, 4> constants;
  };

  void follow(const ElfFile& code, uint64_t start, const State& first);
  void apply(const Effect& effect, State& state) const;
  static void track_constants(const Effect& effect, State& state);
  const State* state_at(uint64_t address) const;

  Arch arch_;
  std::map<uint64_t, State> states_;
  std::vector<uint64_t> indirect_jumps_;
  std::vector<uint64_t> calls_;
  bool is_incomplete_ = false;
};

}  // namespace pack::profile
