#include "unwind/stack_use.h"

#include <deque>

namespace pack {
namespace {

constexpr size_t kMostInstructions = 50'000;
// How far a function without a symbol is taken to reach.
constexpr uint64_t kLongestUnnamed = 16 * kKiB;

}  // namespace

StackUse::StackUse(const ElfFile& code, uint64_t start, std::optional<uint64_t> end)
    : arch_(*code.arch()) {
  State first;
  first.stack = arch_ == Arch::x86_64 ? -8 : 0;
  if (arch_ == Arch::x86_64) first.saved_link = -8;
  follow(code, start, first);
  if (!at_indirect_jump_) return;

  // What no branch reaches are the cases of a switch, which start as its jump left things.
  const State in_switch = *at_indirect_jump_;
  if (!end) end = std::prev(states_.lower_bound(start + kLongestUnnamed))->first;
  for (uint64_t at = start; at < *end && !is_incomplete_;) {
    if (!states_.contains(at)) follow(code, at, in_switch);
    if (!is_incomplete_) at += states_[at].size;
  }
}

void StackUse::follow(const ElfFile& code, uint64_t start, const State& first) {
  // A call may never return, and then what follows it has another state. So it waits its turn.
  std::deque<std::pair<uint64_t, State>> pending{{start, first}};
  while (!pending.empty()) {
    auto [address, state] = pending.front();
    pending.pop_front();
    if (states_.contains(address)) continue;
    is_incomplete_ = states_.size() >= kMostInstructions;
    if (is_incomplete_) return;
    const Instruction instruction = decode(arch_, code.at_address(address), address);
    state.size = instruction.size;
    states_[address] = state;
    for (const Effect& effect : instruction.effects) apply(effect, state);

    const uint64_t next = address + instruction.size;
    if (instruction.flow != Flow::next) state.constant.reset();
    if (instruction.flow == Flow::call) {
      state.link_is_lost = !state.saved_link;
      pending.emplace_back(next, state);
    } else if (instruction.target) {
      // A loop that lowers the stack a page at a time ends at a depth that we cannot know.
      const auto loop = states_.find(*instruction.target);
      if (loop != states_.end() && loop->first + 32 > address && loop->first < address &&
          state.stack < loop->second.stack) {
        state.stack.reset();
      }
      pending.emplace_front(*instruction.target, state);
    } else if (instruction.flow == Flow::jump &&
               (!at_indirect_jump_ || state.stack < at_indirect_jump_->stack)) {
      at_indirect_jump_ = state;
    }
    if (instruction.flow == Flow::next || instruction.flow == Flow::branch) {
      pending.emplace_front(next, state);
    }
  }
}

void StackUse::apply(const Effect& effect, State& state) const {
  using Kind = Effect::Kind;
  if (effect.kind == Kind::none) return;
  const SpecialRegisters special = special_registers(arch_);
  const auto offset_in = [&](unsigned reg) -> std::optional<int64_t>* {
    if (reg == special.stack) return &state.stack;
    return reg == special.frame ? &state.frame : nullptr;
  };
  const auto plus = [&](unsigned reg, int64_t value) {
    const std::optional<int64_t>* base = offset_in(reg);
    return base != nullptr && *base ? std::optional(**base + value) : std::nullopt;
  };
  const auto holds_constant = [&](uint8_t reg) {
    // The bound keeps every sum far from overflow.
    return state.constant && state.constant->first == reg &&
           std::abs(state.constant->second / 2) < INT32_MAX;
  };

  std::optional<int64_t>* saved = effect.reg == special.frame  ? &state.saved_frame
                                  : effect.reg == special.link ? &state.saved_link
                                                               : nullptr;
  const bool is_small = std::abs(effect.value / 2) < INT32_MAX;
  const std::optional<int64_t> sum = is_small ? plus(effect.other, effect.value) : std::nullopt;
  if (effect.kind == Kind::store) {
    if (saved != nullptr && !*saved) *saved = sum;
    return;
  }
  if (effect.kind == Kind::load && saved != nullptr && *saved == sum) saved->reset();

  std::optional<int64_t> result = effect.kind == Kind::add ? sum : std::nullopt;
  if (effect.kind == Kind::add_register && holds_constant(effect.other)) {
    result = plus(effect.reg, effect.value * state.constant->second);
  }
  if (std::optional<int64_t>* written = offset_in(effect.reg)) *written = result;

  if (effect.kind == Kind::set) {
    state.constant = {effect.reg, effect.value};
  } else if (holds_constant(effect.reg) && effect.kind == Kind::add && effect.other == effect.reg &&
             is_small) {
    state.constant->second += effect.value;
  } else if (holds_constant(effect.reg)) {
    state.constant.reset();
  }
}

const StackUse::State* StackUse::state_at(uint64_t address) const {
  const auto after = states_.upper_bound(address);
  if (after == states_.begin()) return nullptr;
  const auto& [start, state] = *std::prev(after);
  return address - start < state.size ? &state : nullptr;
}

std::optional<FrameRule> StackUse::rule_at(uint64_t address) const {
  const State* state = state_at(address);
  if (state == nullptr || state->link_is_lost || (!state->stack && !state->frame)) return {};
  const SpecialRegisters special = special_registers(arch_);
  const auto slot = [](int64_t offset) { return Recipe{.offset = offset, .is_stored = true}; };
  FrameRule rule;
  rule.is_inferred = true;
  rule.has_frame_pointer = state->frame.has_value();
  // Optimised code also keeps plain pointers in the frame register, and changes them unseen.
  rule.frame_address =
      state->stack ? Recipe{special.stack, -*state->stack} : Recipe{special.frame, -*state->frame};
  rule.return_address = state->saved_link ? slot(*state->saved_link) : Recipe{special.link};
  if (state->saved_frame) rule.restored = {{special.frame, slot(*state->saved_frame)}};
  return rule;
}

}  // namespace pack
