#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "profile/unwind/stack_use.h"
#include "profile/unwind/tables.h"
#include "symbols/lookup/binary.h"

namespace pack::profile {

// What the unwinder needs to know of one place in the code.
struct CodeFacts {
  // A return address stands for the call before it, so it is one less here.
  uint64_t address = 0;
  // From the tables, or that of a signal frame.
  std::optional<FrameRule> rule;
  // False if the code shows that nothing returns here.
  bool can_be_returned_to = true;
  // What the call before a return address calls, if it says.
  std::optional<uint64_t> callee;
  std::optional<uint64_t> function_start;
  // It is in `main`, or in a function that starts a process or thread.
  bool is_root = false;
  // Go's runtime moves between a goroutine's stack and its thread's. What lies above such a
  // function in a copy of the stack did not call it.
  enum class Switch : uint8_t { none, with_frame, without_frame } stack_switch = Switch::none;
};

// Answers the unwinder's questions about one file. Any thread may ask; each keeps the answers.
class CodeGuide {
 public:
  explicit CodeGuide(const symbols::Binary& binary);

  const symbols::Binary& binary() const { return binary_; }
  CodeFacts facts_at(uint64_t address, bool is_return) const;
  // The rule that the instructions imply, if a call to `start` can lead to `address`.
  std::optional<FrameRule> inferred_rule(uint64_t start, uint64_t address) const;
  // Whether a call to `callee` can end up at `address` in this file, or with none, in another.
  bool can_lead(uint64_t callee, std::optional<uint64_t> address) const;

 private:
  void add_go_facts(CodeFacts& facts) const;
  const StackUse& stack_use(uint64_t start) const;

  const symbols::Binary& binary_;
  // Null unless pack can read its instructions.
  const ElfFile* code_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::optional<UnwindTables> tables_;
  mutable std::map<uint64_t, StackUse> stack_uses_;
};

}  // namespace pack::profile
