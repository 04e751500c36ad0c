#include "profile/unwind/unwinder.h"

#include "profile/unwind/fixed_rules.h"

namespace pack::profile {
namespace {

// A copy of the stack holds at most 64 KiB, and a frame takes 8 bytes or more.
constexpr size_t kMostFrames = 8192;
constexpr uint64_t kLongestScan = 16 * kKiB;

}  // namespace

bool Site::may_have_called(const Site& callee) const {
  if (!facts.callee || facts.callee == callee.facts.function_start) return true;
  return guide->can_lead(
      *facts.callee, guide == callee.guide ? std::optional(callee.facts.address) : std::nullopt);
}

Unwinder::Unwinder(const Recording& recording, GuideOf guide_of)
    : recording_(recording),
      guide_of_(std::move(guide_of)),
      arch_(recording.arch.value_or(Arch::x86_64)),
      frame_pointer_rule_(frame_pointer_rule(arch_)) {
  sites_.resize(2);
  sites_[1].number = 1;
  sites_[1].facts.address = Site::kHiddenCaller;
}

Site* Unwinder::site_at(uint64_t address, bool is_return) {
  const Mapping* mapping = space_ != nullptr ? space_->find(address, time_) : nullptr;
  if (mapping == nullptr) return nullptr;
  const uint64_t offset = address - mapping->start + mapping->file_offset;
  Site*& known = by_key_[{mapping->file, offset * 2 + (is_return ? 1 : 0)}];
  if (known != nullptr) return known;

  Site& site = sites_.emplace_back();
  site.number = static_cast<uint32_t>(sites_.size() - 1);
  site.file = mapping->file;
  site.is_return = is_return;
  const uint64_t back = is_return ? 1 : 0;
  site.facts.address = offset - back;
  if (const CodeGuide* guide = guide_of_(site.file)) {
    const RecordedFile& file = recording_.files[site.file];
    const auto own = guide->binary().address_of(address - back, offset - back, file.mapped_offset,
                                                file.mapped_size);
    site.guide = own ? guide : nullptr;
    if (own) site.facts = guide->facts_at(*own + back, is_return);
    // Old linkers map data along with the code.
    if (!own && guide->binary().code() != nullptr) site.facts.can_be_returned_to = false;
  }
  return known = &site;
}

Site* Unwinder::caller_at(uint64_t address) {
  Site* site = site_at(address, true);
  // Pointer authentication signs in the bits above the address, and kernels differ in its width.
  for (const unsigned width : {48U, 47U, 42U, 39U}) {
    if (site != nullptr || arch_ != Arch::aarch64) break;
    site = site_at(address & ((1ULL << width) - 1), true);
  }
  return site != nullptr && site->facts.can_be_returned_to ? site : nullptr;
}

Site* Unwinder::innermost_at(uint64_t address) {
  Site* site = site_at(address, false);
  push(site != nullptr ? site : &sites_.front());
  if (site == nullptr) note_gap(Gap::unmapped);
  return site;
}

const FrameRule* Unwinder::inferred_rule(Site& site, std::optional<uint64_t> start) {
  if (site.guide == nullptr || !start) return nullptr;
  const auto [known, is_new] = site.inferred_rules.try_emplace(*start);
  if (is_new) known->second = site.guide->inferred_rule(*start, site.facts.address);
  return known->second ? &*known->second : nullptr;
}

const FrameRule* Unwinder::best_rule(Site& site) {
  return site.facts.rule ? &*site.facts.rule : inferred_rule(site, site.facts.function_start);
}

void Unwinder::push(const Site* site) {
  stack_.sites.push_back(site);
  has_root_ = has_root_ || site->facts.is_root;
}

// The first gap counts, and none that is outside of `main`.
void Unwinder::note_gap(Gap gap) {
  if (has_root_ || stack_.gap != Gap::none) return;
  stack_.gap = gap;
  stack_.gap_after = static_cast<uint32_t>(std::max<size_t>(stack_.sites.size(), 1) - 1);
}

const UserStack& Unwinder::unwind(const Sample& sample) {
  stack_.sites.clear();
  stack_.gap = Gap::none;
  stack_.gap_after = stack_.inferred = 0;
  has_root_ = false;
  time_ = sample.time;
  space_ = recording_.timeline.address_space(sample.pid, time_);
  const Event& event = recording_.events.all()[sample.taken_by];
  if (event.user_stack_size > 0 && !sample.registers.empty() && recording_.arch) {
    walk_copy(sample);
  } else if (event.has_call_branches) {
    follow_branches(sample);
  } else {
    follow_chain(sample);
  }
  if (stack_.sites.empty() && sample.cookie) note_gap(Gap::deferred_and_lost);
  if (stack_.sites.empty() && sample.domain == Domain::user) {
    innermost_at(sample.address);
    note_gap(Gap::not_recorded);
  }
  if (!event.has_callchain && !event.has_call_branches && event.user_stack_size == 0) {
    note_gap(Gap::not_recorded);
  }
  return stack_;
}

// On RISC-V the kernel gives the link register as the first caller, even if it is left from a call
// that the function itself made.
bool Unwinder::is_stale_link(const Site& callee, const Site* caller) const {
  const std::optional<uint64_t>& start = callee.facts.function_start;
  return arch_ == Arch::riscv64 && caller != nullptr && start &&
         caller->facts.function_start == start && caller->facts.callee != start;
}

// On Arm perf records the link register beside the chain, for a function that has no frame.
Site* Unwinder::caller_in_link_register(Site& callee, const Sample& sample) {
  const FrameRule* rule = arch_ == Arch::aarch64 ? best_rule(callee) : nullptr;
  if (rule == nullptr || !rule->return_address || rule->return_address->is_stored) return nullptr;
  const uint64_t mask = recording_.events.all()[sample.taken_by].user_registers;
  const std::optional<uint64_t> link =
      Registers::of_sample(arch_, mask, sample.registers)[special_registers(arch_).link];
  return link ? caller_at(*link) : nullptr;
}

// The kernel has followed the frame pointers. In code that keeps none it has read garbage, or has
// passed over a caller.
void Unwinder::follow_chain(const Sample& sample) {
  Site* last = nullptr;
  uint64_t length = 0;
  sample.for_each_caller([&](Domain domain, uint64_t address, bool is_first) {
    ++length;
    if (domain == Domain::user && is_first) last = innermost_at(address);
    if (domain != Domain::user || is_first || last == nullptr) return;
    if (last->facts.stack_switch != CodeFacts::Switch::none && last->facts.is_root) {
      last = nullptr;
      return;
    }
    Site* caller = caller_at(address);
    if (last->facts.stack_switch == CodeFacts::Switch::without_frame) {
      note_gap(Gap::stack_switch);
      if (caller != nullptr) push(&sites_[1]);
    } else if (stack_.sites.size() == 1) {
      if (is_stale_link(*last, caller)) return note_gap(Gap::no_frame_pointer);
      if (Site* linked = caller_in_link_register(*last, sample)) {
        push(last = linked);
        if (linked == caller) return;
      }
    }
    const FrameRule* rule = best_rule(*last);
    if (caller == nullptr || (rule != nullptr && !rule->has_frame_pointer)) {
      note_gap(Gap::no_frame_pointer);
    }
    if (caller != nullptr) push(caller);
    last = caller;
  });
  const FrameRule* rule = last != nullptr ? best_rule(*last) : nullptr;
  if (last == nullptr || (rule != nullptr && !rule->return_address)) return;
  const bool is_full =
      !sample.cookie && length == recording_.events.all()[sample.taken_by].longest_chain;
  note_gap(is_full ? Gap::chain_too_long : Gap::no_frame_pointer);
}

// The processor has kept the last few calls that have not returned.
void Unwinder::follow_branches(const Sample& sample) {
  sample.for_each_caller([&](Domain domain, uint64_t address, bool is_first) {
    if (domain == Domain::user && is_first) innermost_at(address);
  });
  if (stack_.sites.empty() && sample.domain == Domain::user) innermost_at(sample.address);
  // A kernel thread has the branches of whatever ran before it.
  if (stack_.sites.empty()) return;
  for (size_t at = 0; at < sample.branches.size(); at += 24) {
    const Site* call = site_at(load_le<uint64_t>(sample.branches, at), false);
    if (call == nullptr) break;
    push(call);
  }
  note_gap(Gap::too_few_branches);
}

void Unwinder::walk_copy(const Sample& sample) {
  const uint64_t mask = recording_.events.all()[sample.taken_by].user_registers;
  Frame frame{nullptr, Registers::of_sample(arch_, mask, sample.registers), true};
  copy_ = {frame.registers[special_registers(arch_).stack].value_or(0), sample.stack};
  frame.site = innermost_at(frame.registers.pc);
  if (sample.is_32_bit) return note_gap(Gap::is_32_bit);

  while (frame.site != nullptr && stack_.sites.size() < kMostFrames) {
    const std::optional<FrameRule>& rule = frame.site->facts.rule;
    if (rule && !rule->return_address) return;
    if (frame.site->facts.stack_switch != CodeFacts::Switch::none) {
      return note_gap(Gap::stack_switch);
    }
    ran_out_ = false;
    std::optional<Frame> caller = rule ? step(frame, *rule) : std::nullopt;
    if (caller && caller->site == nullptr) return;
    // Start-up code plays with its stack, and nothing called it.
    if (!caller && !ran_out_ && !(frame.site->facts.is_root && stack_.sites.size() > 1 && rule)) {
      caller = infer_caller(frame);
      if (caller && !has_root_) ++stack_.inferred;
    }
    if (!caller && !ran_out_) return note_gap(Gap::no_way_out);
    if (!caller) return note_gap(sample.stack_was_cut ? Gap::copy_too_small : Gap::copy_broke_off);
    frame = *caller;
    push(frame.site);
  }
}

// A frame without a site is the end of the stack.
std::optional<Unwinder::Frame> Unwinder::step(const Frame& frame, const FrameRule& rule) {
  const Step result = apply(rule, arch_, frame.registers, copy_);
  ran_out_ = ran_out_ || result.ran_out;
  if (!result.caller) return std::nullopt;
  const Registers& registers = *result.caller;
  if (registers.pc == 0 && !rule.is_inferred) return Frame();

  const unsigned stack = special_registers(arch_).stack;
  const bool goes_up = registers[stack] > frame.registers[stack] ||
                       (frame.is_exact && registers[stack] == frame.registers[stack]);
  if (!goes_up && !rule.is_signal) return std::nullopt;
  Site* site = rule.is_signal ? site_at(registers.pc, false) : caller_at(registers.pc);
  if (site == nullptr) return std::nullopt;

  // Stacks are full of old return addresses, so a guess must also fit the call that it names.
  if (rule.is_inferred && !site->may_have_called(*frame.site)) return std::nullopt;
  return Frame{site, registers, rule.is_signal};
}

std::optional<Unwinder::Frame> Unwinder::infer_caller(const Frame& frame) {
  if (const FrameRule* rule = inferred_rule(*frame.site, frame.site->facts.function_start)) {
    if (auto caller = step(frame, *rule); caller || ran_out_) return caller;
  }
  if (frame.site->facts.is_root) return std::nullopt;
  std::optional<Frame> caller = scan_for_caller(frame);
  if (!caller) caller = step(frame, frame_pointer_rule_);
  // Where a guess points says nothing of the copy's size.
  ran_out_ = false;
  return caller;
}

// Without a symbol we do not know where the function starts. But a return address on the stack
// follows a call that says, and the instructions from there must then lead back to that address.
std::optional<Unwinder::Frame> Unwinder::scan_for_caller(const Frame& frame) {
  if (frame.site->guide == nullptr) return std::nullopt;
  const auto try_word = [&](std::optional<uint64_t> word) -> std::optional<Frame> {
    const Site* candidate = word ? caller_at(*word) : nullptr;
    if (candidate == nullptr || candidate->guide != frame.site->guide) return std::nullopt;
    const FrameRule* rule = inferred_rule(*frame.site, candidate->facts.callee);
    std::optional<Frame> caller = rule != nullptr ? step(frame, *rule) : std::nullopt;
    return caller && caller->site == candidate ? caller : std::nullopt;
  };
  const SpecialRegisters special = special_registers(arch_);
  std::optional<Frame> caller = try_word(frame.registers[special.link]);
  const uint64_t bottom = frame.registers[special.stack].value_or(0);
  for (uint64_t at = bottom; !caller && at - bottom < kLongestScan && copy_.word_at(at); at += 8) {
    caller = try_word(copy_.word_at(at));
  }
  return caller;
}

}  // namespace pack::profile
