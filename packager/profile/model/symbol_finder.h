#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "profile/unwind/unwinder.h"
#include "symbols/find/needs.h"
#include "symbols/lookup/kernel_names.h"

namespace pack::profile {

// Finds the files that a recording names, where there is evidence that they are the ones that ran.
// Any thread may ask.
//
// The evidence is a build id, pack-record's checksum of the code, or this host's own inode. Plain
// `perf record` gives none of these for a file that no sample fell in. A bundle's file at that path
// is then taken on trial, and stays if all the return addresses in it follow calls that can lead
// to the frames below them.
class SymbolFinder {
 public:
  struct Options {
    std::vector<const symbols::Bundle*> bundles;
    bool use_host = false;
    // A path is evidence enough.
    bool by_path = false;
  };
  SymbolFinder(const Recording& recording, Options options);

  // Each is null if it is not at hand.
  const CodeGuide* guide_of(size_t file);
  const symbols::Binary* kernel();
  // For a guest's bundles. Of several, it is the one whose names are those of `boot`.
  const symbols::Binary* guest_kernel(const symbols::BootFiles& boot);
  const symbols::Binary* module(const std::string& name, const std::string& build_id);
  // Why code in a file of which the guide was asked for has no name, if it was not named from it.
  Fault lack_of(size_t file) const;
  // "build id 12ab", or "no build id".
  std::string identity_of(size_t file) const;

  // Of a file whose guide was asked for.
  bool is_on_trial(size_t file) const { return slots_[file].trial.has_value(); }
  void refute(size_t file);
  // These two are for one thread, after unwinding.
  void weigh(const Site& site);
  // Returns whether a file failed its trial, so that the stacks must be unwound again without it.
  bool end_trials();

 private:
  struct Trial {
    std::set<uint64_t> returns;
    bool is_refuted = false;
  };
  struct Slot {
    std::once_flag sought;
    symbols::SymbolNeed need;
    std::optional<CodeGuide> guide;
    std::optional<Trial> trial;
    std::optional<Fault> lack;
  };

  const symbols::Binary* by_key(const symbols::SymbolNeed& need, const std::string& key);
  const symbols::Binary* by_checksum(const symbols::SymbolNeed& need);
  const symbols::Binary* by_path(const RecordedFile& file, Slot& slot);
  Strings keys_of(const symbols::SymbolNeed& need) const;
  // Null if there are several, too.
  const symbols::Binary* only_match(const symbols::SymbolNeed& need);
  bool is_of_other_build();
  bool has_other_size(const symbols::Binary& binary, const RecordedFile& file) const;

  const Recording& recording_;
  Options options_;
  std::deque<Slot> slots_;
  std::recursive_mutex mutex_;
  std::map<std::string, std::optional<symbols::Binary>> binaries_;
  std::optional<const symbols::Binary*> kernel_;
  std::map<std::string, const symbols::Binary*> modules_;
  std::optional<bool> is_of_other_build_;
};

}  // namespace pack::profile
