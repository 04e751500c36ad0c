#include "profile/unwind/stack_use.h"

#include <algorithm>
#include <deque>

namespace pack::profile {
namespace {

constexpr size_t kMostInstructions = 50'000;
// How far a function without a symbol is taken to reach.
constexpr uint64_t kLongestUnnamed = 16 * kKiB;

// No frame is larger, and the bound keeps every sum far from overflow.
bool is_small(int64_t value) {
  return value > INT32_MIN && value < INT32_MAX;
}

}  // namespace

StackUse::StackUse(const ElfFile& code, uint64_t start, std::optional<uint64_t> end)
    : arch_(*code.arch()) {
  State first;
  first.stack = arch_ == Arch::x86_64 ? -8 : 0;
  if (arch_ == Arch::x86_64) first.saved_link = -8;
  follow(code, start, first);
  if (!end) end = std::prev(states_.lower_bound(start + kLongestUnnamed))->first;

  // What no branch reaches are the cases of a switch, which start as its jump left things, or
  // else handlers of exceptions, which start as a call did.
  std::optional<State> unreached;
  for (const std::vector<uint64_t>* sources : {&indirect_jumps_, &calls_}) {
    if (unreached) break;
    for (const uint64_t source : *sources) {
      const bool is_own = source >= start && source < *end;
      if (is_own && (!unreached || states_[source].stack < unreached->stack)) {
        unreached = states_[source];
      }
    }
  }
  for (uint64_t at = start; unreached && at < *end && !is_incomplete_;) {
    if (!states_.contains(at)) follow(code, at, *unreached);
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
    if (instruction.flow != Flow::next) state.constants = {};
    if (instruction.flow == Flow::call) {
      calls_.push_back(address);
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
    } else if (instruction.flow == Flow::jump) {
      indirect_jumps_.push_back(address);
    }
    if (instruction.flow == Flow::next || instruction.flow == Flow::branch) {
      pending.emplace_front(next, state);
    }
  }
}

void StackUse::apply(const Effect& effect, State& state) const {
  if (effect.kind == EffectKind::none) return;
  const SpecialRegisters special = special_registers(arch_);
  const auto offset_in = [&](unsigned reg) -> std::optional<int64_t>* {
    if (reg == special.stack) return &state.stack;
    return reg == special.frame ? &state.frame : nullptr;
  };
  const auto plus = [&](unsigned reg, int64_t value) {
    const std::optional<int64_t>* base = offset_in(reg);
    return base != nullptr && *base ? std::optional(**base + value) : std::nullopt;
  };

  std::optional<int64_t>* saved = effect.reg == special.frame  ? &state.saved_frame
                                  : effect.reg == special.link ? &state.saved_link
                                                               : nullptr;

  const std::optional<int64_t> sum =
      is_small(effect.value) ? plus(effect.other, effect.value) : std::nullopt;
  if (effect.kind == EffectKind::store) {
    if (saved != nullptr && !*saved) *saved = sum;
    return;
  }
  if (effect.kind == EffectKind::load && saved != nullptr && *saved == sum) saved->reset();

  std::optional<int64_t> result = effect.kind == EffectKind::add ? sum : std::nullopt;
  for (const auto& constant : state.constants) {
    if (effect.kind == EffectKind::add_register && constant && constant->first == effect.other) {
      result = plus(effect.reg, effect.value * constant->second);
    }
  }
  if (std::optional<int64_t>* written = offset_in(effect.reg)) *written = result;
  track_constants(effect, state);
}

void StackUse::track_constants(const Effect& effect, State& state) {
  std::optional<int64_t> value;
  if (effect.kind == EffectKind::set) value = effect.value;

  for (auto& constant : state.constants) {
    if (!constant || constant->first != effect.reg) continue;
    if (effect.kind == EffectKind::add && effect.other == effect.reg && is_small(effect.value)) {
      value = constant->second + effect.value;
    }
    constant.reset();
  }
  if (!value || !is_small(*value)) return;
  std::shift_right(state.constants.begin(), state.constants.end(), 1);
  state.constants[0] = {effect.reg, static_cast<int32_t>(*value)};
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

}  // namespace pack::profile
