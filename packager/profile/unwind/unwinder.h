#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "formats/perfdata/recording.h"
#include "profile/unwind/code_guide.h"

namespace pack::profile {

// A place in a process's code that some stack has passed through.
struct Site {
  static constexpr size_t kNoFile = SIZE_MAX;
  // The address of the site with no file that stands for a caller which is known to be missing.
  static constexpr uint64_t kHiddenCaller = 1;

  // Counts from 0 in each unwinder.
  uint32_t number = 0;
  // Among the recording's files.
  size_t file = kNoFile;
  // Null if the file is not at hand. The address in `facts` is then the offset in it.
  const CodeGuide* guide = nullptr;
  bool is_return = false;
  CodeFacts facts;
  // The rules that its instructions imply, by the start of the function that they were read from.
  std::unordered_map<uint64_t, std::optional<FrameRule>> inferred_rules;

  // As far as the call before this return address says.
  bool may_have_called(const Site& callee) const;
};

// Why a stack does not reach `main` or the start of its thread.
enum class Gap : uint8_t {
  none,
  not_recorded,
  deferred_and_lost,
  copy_too_small,
  copy_broke_off,
  chain_too_long,
  no_frame_pointer,
  no_way_out,
  unmapped,
  is_32_bit,
  too_few_branches,
  stack_switch,
  few_registers,
};

struct UserStack {
  // Innermost first.
  std::vector<const Site*> sites;
  Gap gap = Gap::none;
  // Which of the sites the gap comes after.
  uint32_t gap_after = 0;
  // How many of the sites were found without unwind tables.
  uint32_t inferred = 0;
};

// Finds the user part of samples' stacks. For one thread; it remembers each place that it meets.
class Unwinder {
 public:
  // Null for a file that is not at hand.
  using GuideOf = std::function<const CodeGuide*(size_t file)>;

  Unwinder(const Recording& recording, GuideOf guide_of);

  // The result lasts until the next call.
  const UserStack& unwind(const Sample& sample);
  const std::deque<Site>& sites() const { return sites_; }

 private:
  struct Frame {
    Site* site = nullptr;
    Registers registers;
    // It was interrupted, rather than making a call.
    bool is_exact = false;
  };
  struct SiteKey {
    size_t file;
    uint64_t offset_and_kind;
    bool operator==(const SiteKey&) const = default;
  };
  struct SiteHash {
    size_t operator()(const SiteKey& key) const { return key.offset_and_kind ^ key.file << 40; }
  };

  Site* site_at(uint64_t address, bool is_return);
  Site* caller_at(uint64_t address);
  Site* innermost_at(uint64_t address);
  static const FrameRule* inferred_rule(Site& site, std::optional<uint64_t> start);
  static const FrameRule* best_rule(Site& site);
  void note_gap(Gap gap);
  void push(const Site* site);

  bool is_stale_link(const Site& callee, const Site* caller) const;
  Site* caller_in_link_register(Site& callee, const Sample& sample);
  void follow_chain(const Sample& sample);
  void follow_branches(const Sample& sample);
  void walk_copy(const Sample& sample);
  std::optional<Frame> step(const Frame& frame, const FrameRule& rule);
  std::optional<Frame> infer_caller(const Frame& frame);
  std::optional<Frame> scan_for_caller(const Frame& frame);

  const Recording& recording_;
  GuideOf guide_of_;
  Arch arch_;
  FrameRule frame_pointer_rule_;
  std::deque<Site> sites_;
  std::unordered_map<SiteKey, Site*, SiteHash> by_key_;

  // Of the sample at hand.
  const AddressSpace* space_ = nullptr;
  uint64_t time_ = 0;
  StackCopy copy_;
  bool ran_out_ = false;
  bool has_root_ = false;
  UserStack stack_;
};

}  // namespace pack::profile
