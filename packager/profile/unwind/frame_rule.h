#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/arch.h"

namespace pack::profile {

// A thread's registers by DWARF number, as far as they are known.
class Registers {
 public:
  static constexpr unsigned kCount = 33;

  // `values` has one for each bit of `mask`, in the order of perf.
  static Registers of_sample(Arch arch, uint64_t mask, std::string_view values);

  std::optional<uint64_t> operator[](uint64_t reg) const {
    return reg < kCount && (known_ >> reg & 1) != 0 ? std::optional(values_[reg]) : std::nullopt;
  }
  void set(unsigned reg, std::optional<uint64_t> value) {
    values_[reg] = value.value_or(0);
    known_ = value ? known_ | 1ULL << reg : known_ & ~(1ULL << reg);
  }

  uint64_t pc = 0;

 private:
  std::array<uint64_t, kCount> values_{};
  uint64_t known_ = 0;
};

// The part of a stack that a sample copied.
struct StackCopy {
  uint64_t start = 0;
  std::string_view bytes;

  std::optional<uint64_t> word_at(uint64_t address) const;
};

// How to get one value of the caller's.
struct Recipe {
  // Stands for the frame's address, which is the caller's stack pointer.
  static constexpr unsigned kFrameAddress = 255;
  struct Operation {
    uint8_t code;
    uint64_t first;
    uint64_t second;
  };

  unsigned base = kFrameAddress;
  int64_t offset = 0;
  // The sum is not the value, but where it is stored.
  bool is_stored = false;
  // A DWARF expression in place of the sum, for the few that need one.
  std::vector<Operation> expression{};
};

// How to get from one place in the code to its caller.
struct FrameRule {
  Recipe frame_address;
  // Nothing for the outermost frame of a thread.
  std::optional<Recipe> return_address;
  std::vector<std::pair<unsigned, Recipe>> restored;
  // The caller did not call: a signal interrupted it.
  bool is_signal = false;
  // Only the stack and frame pointers are known beyond this frame.
  bool is_inferred = false;
  // The frame pointer leads to this frame's return address.
  bool has_frame_pointer = false;
};

struct Step {
  // Nothing if the rule needs a register or memory that is not known.
  std::optional<Registers> caller;
  // That memory lies past the end of the copy.
  bool ran_out = false;
};
Step apply(const FrameRule& rule, Arch arch, const Registers& registers, const StackCopy& stack);

}  // namespace pack::profile
