#include "profile/unwind/code_guide.h"

#include "profile/unwind/fixed_rules.h"

namespace pack::profile {
namespace {

constexpr auto kRoots = std::to_array<std::string_view>(
    {"main", "__libc_start_call_main", "libc_start_main_stage2", "_start", "_start_c",
     "_dl_start_user", "_dlstart_c", "start_thread", "thread_start", "clone", "clone3", "__clone",
     "__clone3", "__start_context"});
// After the last two, the goroutine that called them waits, or runs elsewhere.
constexpr auto kGoRoots = std::to_array<std::string_view>(
    {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "runtime.morestack"});
// Go marks these itself from 1.17.
constexpr auto kGoSwitches = std::to_array<std::string_view>(
    {"runtime.systemstack", "runtime.asmcgocall", "runtime.cgocallback", "runtime.nanotime1",
     "runtime.walltime1"});
// Start-up code is this short, and has neither a table nor, in a stripped file, a name.
constexpr uint64_t kEntryCodeSize = 64;

std::string_view code_before(const ElfFile& code, uint64_t address) {
  for (size_t size = 8; size > 0; --size) {
    const std::string_view bytes = code.at_address(address - size);
    if (bytes.size() >= size) return bytes.substr(0, size);
  }
  return {};
}

}  // namespace

CodeGuide::CodeGuide(const symbols::Binary& binary) : binary_(binary) {
  if (binary.files().empty() || !binary.files().back().arch()) return;
  code_ = binary.code();
  tables_.emplace(*binary.files().back().arch(), binary.files());
}

CodeFacts CodeGuide::facts_at(uint64_t address, bool is_return) const {
  CodeFacts facts;
  if (code_ != nullptr) facts.rule = signal_frame_at(*code_, address);
  const bool follows_call = is_return && !facts.rule;
  facts.address = follows_call ? address - 1 : address;
  if (follows_call && code_ != nullptr) {
    const auto call = call_ending(*code_->arch(), code_before(*code_, address), address);
    facts.can_be_returned_to = call.has_value();
    if (call && call->target && !code_->at_address(*call->target).empty()) {
      facts.callee = call->target;
    }
  }

  // The first function of a coroutine returns to the very start of one that ends it.
  if (!facts.can_be_returned_to) facts.address = address;
  const symbols::Function* function = binary_.functions().find(facts.address);
  if (function != nullptr) {
    const std::string_view name =
        function->value.symbol.substr(0, function->value.symbol.find('@'));
    facts.is_root = std::ranges::find(kRoots, name) != kRoots.end();
    if (name == "__start_context" || name.starts_with("runtime.goexit")) {
      facts.can_be_returned_to = true;
    }
    // The cold part of a function is jumped to with its frame in place.
    if (!contains(name, ".cold")) facts.function_start = function->start;
  }
  if (tables_ && !facts.rule) {
    const std::scoped_lock lock(mutex_);
    facts.rule = tables_->rule_at(facts.address);
  }
  // In the kernel, a thread that returns from a handler stands just past the trampoline.
  if (code_ != nullptr && !facts.rule && !is_return && (!function || function->start != address)) {
    facts.rule = signal_frame_at(*code_, address - (code_->arch() == Arch::x86_64 ? 2 : 4));
    if (facts.rule) --facts.address;
  }
  if (binary_.go_table() != nullptr && !(facts.rule && facts.rule->is_signal)) add_go_facts(facts);
  if (code_ != nullptr && function == nullptr && !facts.rule) {
    facts.is_root = code_->entry() != 0 && facts.address - code_->entry() < kEntryCodeSize;
  }
  return facts;
}

void CodeGuide::add_go_facts(CodeFacts& facts) const {
  const GoTable& table = *binary_.go_table();
  const GoFunction* function = table.find(facts.address);
  if (function == nullptr) return;
  const auto is_among = [&](const auto& names) {
    return std::ranges::find(names, function->name) != names.end();
  };
  const std::optional<uint64_t> size = table.frame_size(*function, facts.address);
  if (!facts.rule && size) facts.rule = go_frame_rule(*code_->arch(), *size);
  // Go keeps one in every frame, whatever its tables count from.
  if (facts.rule) facts.rule->has_frame_pointer = true;
  facts.is_root = function->is_outermost || is_among(kGoRoots);
  if (facts.is_root || function->switches_stack || is_among(kGoSwitches)) {
    facts.stack_switch =
        size > 0U ? CodeFacts::Switch::with_frame : CodeFacts::Switch::without_frame;
  }
}

const StackUse& CodeGuide::stack_use(uint64_t start) const {
  const symbols::Function* function = binary_.functions().find(start);
  const bool is_known = function != nullptr && function->start == start;
  const std::scoped_lock lock(mutex_);
  return stack_uses_
      .try_emplace(start, *code_, start, is_known ? std::optional(function->end) : std::nullopt)
      .first->second;
}

std::optional<FrameRule> CodeGuide::inferred_rule(uint64_t start, uint64_t address) const {
  return code_ != nullptr ? stack_use(start).rule_at(address) : std::nullopt;
}

bool CodeGuide::can_lead(uint64_t callee, std::optional<uint64_t> address) const {
  const StackUse& use = stack_use(callee);
  return use.may_leave() || (address && use.reaches(*address));
}

}  // namespace pack::profile
