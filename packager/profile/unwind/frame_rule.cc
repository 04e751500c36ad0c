#include "profile/unwind/frame_rule.h"

#include <dwarf.h>

#include "base/bytes.h"
#include "formats/code/instruction.h"

namespace pack::profile {
namespace {

constexpr unsigned kPc = 254;
constexpr unsigned kUnused = 255;

// arch/*/include/uapi/asm/perf_regs.h
unsigned dwarf_number(Arch arch, unsigned bit) {
  if (arch == Arch::aarch64) return bit < 32 ? bit : bit == 32 ? kPc : kUnused;
  if (arch == Arch::riscv64) return bit == 0 ? kPc : bit < 32 ? bit : kUnused;
  constexpr std::array<unsigned, 9> kFirst{0, 3, 2, 1, 4, 5, 6, 7, kPc};
  if (bit < kFirst.size()) return kFirst[bit];
  return bit >= 16 && bit < 24 ? bit - 8 : kUnused;
}

std::optional<uint64_t> combine(uint8_t code, uint64_t a, uint64_t b) {
  switch (code) {
    case DW_OP_plus:
      return a + b;
    case DW_OP_minus:
      return a - b;
    case DW_OP_mul:
      return a * b;
    case DW_OP_and:
      return a & b;
    case DW_OP_or:
      return a | b;
    case DW_OP_shl:
      return a << b % 64;
    case DW_OP_ge:
      return static_cast<int64_t>(a) >= static_cast<int64_t>(b) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

class Evaluator {
 public:
  Evaluator(Arch arch, const Registers& registers, const StackCopy& stack)
      : arch_(arch), registers_(registers), stack_(stack) {}

  std::optional<uint64_t> sum_of(const Recipe& recipe) {
    if (!recipe.expression.empty()) return run(recipe.expression);
    return plus(recipe.base, static_cast<uint64_t>(recipe.offset));
  }

  std::optional<uint64_t> value_of(const Recipe& recipe) {
    const std::optional<uint64_t> sum = sum_of(recipe);
    return sum && recipe.is_stored ? load(*sum) : sum;
  }

  std::optional<uint64_t> frame_address;
  bool ran_out = false;

 private:
  std::optional<uint64_t> plus(uint64_t reg, uint64_t offset) const {
    std::optional<uint64_t> base = reg == Recipe::kFrameAddress ? frame_address : registers_[reg];
    if (arch_ == Arch::x86_64 && reg == special_registers(arch_).link) base = registers_.pc;
    return base ? std::optional(*base + offset) : std::nullopt;
  }

  std::optional<uint64_t> load(uint64_t address) {
    const std::optional<uint64_t> word = stack_.word_at(address);
    ran_out = ran_out || (!word && address >= stack_.start);
    return word;
  }

  // The operations that compilers, linkers and C libraries put into unwind tables.
  std::optional<uint64_t> run(const std::vector<Recipe::Operation>& expression) {
    std::vector<uint64_t> values;
    const auto pop = [&] {
      const uint64_t top = values.back();
      values.pop_back();
      return top;
    };
    for (const auto& [code, first, second] : expression) {
      std::optional<uint64_t> value;
      if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
        value = code - DW_OP_lit0;
      } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
        value = first;
      } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
        value = plus(code - unsigned{DW_OP_breg0}, first);
      } else if (code == DW_OP_bregx || code == DW_OP_call_frame_cfa) {
        value = code == DW_OP_bregx ? plus(first, second) : frame_address;
      } else if (code == DW_OP_drop && !values.empty()) {
        pop();
        continue;
      } else if ((code == DW_OP_deref || code == DW_OP_plus_uconst) && !values.empty()) {
        value = code == DW_OP_deref ? load(pop()) : pop() + first;
      } else if (values.size() >= 2) {
        const uint64_t right = pop();
        value = combine(code, pop(), right);
      }
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return values.empty() ? std::nullopt : std::optional(values.back());
  }

  Arch arch_;
  const Registers& registers_;
  const StackCopy& stack_;
};

}  // namespace

Registers Registers::of_sample(Arch arch, uint64_t mask, std::string_view values) {
  Registers registers;
  for (unsigned bit = 0; values.size() >= 8 && bit < 64; ++bit) {
    if ((mask >> bit & 1) == 0) continue;
    const unsigned reg = dwarf_number(arch, bit);
    if (reg == kPc) registers.pc = load_le<uint64_t>(values, 0);
    if (reg < kCount) registers.set(reg, load_le<uint64_t>(values, 0));
    values.remove_prefix(8);
  }
  return registers;
}

std::optional<uint64_t> StackCopy::word_at(uint64_t address) const {
  if (bytes.size() < 8 || address - start > bytes.size() - 8) return std::nullopt;
  return load_le<uint64_t>(bytes, address - start);
}

Step apply(const FrameRule& rule, Arch arch, const Registers& registers, const StackCopy& stack) {
  const SpecialRegisters special = special_registers(arch);
  Evaluator evaluator(arch, registers, stack);
  evaluator.frame_address = evaluator.value_of(rule.frame_address);
  if (!evaluator.frame_address || !rule.return_address) return {{}, evaluator.ran_out};
  const std::optional<uint64_t> pc = evaluator.value_of(*rule.return_address);
  if (!pc) return {{}, evaluator.ran_out};

  Step step{rule.is_inferred ? Registers() : registers};
  Registers& caller = *step.caller;
  caller.pc = *pc;
  caller.set(special.frame, registers[special.frame]);
  caller.set(special.stack, evaluator.frame_address);
  // The call overwrote it.
  caller.set(special.link, std::nullopt);
  for (const auto& [reg, recipe] : rule.restored) {
    const std::optional<uint64_t> sum = evaluator.sum_of(recipe);
    // Tables go on naming a slot after the epilogue has popped it back into its register.
    if (sum && recipe.is_stored && *sum < registers[special.stack]) continue;
    caller.set(reg, sum && recipe.is_stored ? stack.word_at(*sum) : sum);
  }
  return step;
}

}  // namespace pack::profile
