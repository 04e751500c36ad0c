#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/arch.h"

// Just enough of each instruction set to follow a function's branches and what it does to the
// stack. Registers go by their DWARF numbers.

namespace pack::inline formats {

struct SpecialRegisters {
  uint8_t stack;
  uint8_t frame;
  // Where a call leaves the return address. x86 has only a number for it.
  uint8_t link;
};

constexpr SpecialRegisters special_registers(Arch arch) {
  if (arch == Arch::x86_64) return {7, 6, 16};
  return arch == Arch::aarch64 ? SpecialRegisters{31, 29, 30} : SpecialRegisters{2, 8, 1};
}

enum class Flow : uint8_t {
  next,
  call,
  jump,
  branch,
  // A return, a trap, or bytes that are no instruction.
  stop,
};

enum class EffectKind : uint8_t {
  none,
  add,           // reg = other + value
  add_register,  // reg += other * value
  set,           // reg = value
  store,         // memory[other + value] = reg
  load,          // reg = memory[other + value]
  forget,        // reg = something else
};

struct Effect {
  EffectKind kind = EffectKind::none;
  uint8_t reg = 0;
  uint8_t other = 0;
  int64_t value = 0;
};

struct Instruction {
  unsigned size = 1;
  Flow flow = Flow::next;
  // Nothing if it goes through a register or memory.
  std::optional<uint64_t> target{};
  // In order. Writes to ordinary registers are mostly left out.
  std::array<Effect, 3> effects{};

  void does(EffectKind kind, unsigned reg, unsigned other = 0, int64_t value = 0) {
    Effect* free = effects.data();
    while (free->kind != EffectKind::none) ++free;
    *free = {kind, static_cast<uint8_t>(reg), static_cast<uint8_t>(other), value};
  }
  void goes(Flow how, uint64_t from, int64_t distance) {
    flow = how;
    target = from + static_cast<uint64_t>(distance);
  }
};

// The instruction at the start of `code`, which lies at `address`.
Instruction decode(Arch arch, std::string_view code, uint64_t address);
Instruction decode_x86_64(std::string_view code, uint64_t address);
Instruction decode_aarch64(std::string_view code, uint64_t address);
Instruction decode_riscv64(std::string_view code, uint64_t address);

// The call that `before` ends with, if it does. `address` is that of its end.
std::optional<Instruction> call_ending(Arch arch, std::string_view before, uint64_t address);

// An entry of a procedure linkage table, and the slot that it jumps through.
struct LinkageStub {
  uint64_t start;
  uint64_t end;
  uint64_t slot;
};
std::vector<LinkageStub> linkage_stubs(Arch arch, std::string_view table, uint64_t address);

// `count` bits from bit `low` up.
constexpr uint32_t bits_of(uint32_t word, unsigned low, unsigned count) {
  return word >> low & ((1U << count) - 1);
}

constexpr int64_t sign_extended(uint64_t value, unsigned count) {
  return static_cast<int64_t>(value << (64 - count)) >> (64 - count);
}

}  // namespace pack::inline formats
