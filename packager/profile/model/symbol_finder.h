#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "profile/unwind/code_guide.h"
#include "symbols/find/needs.h"
#include "symbols/lookup/kernel_names.h"

namespace pack::profile {

// Finds the files that a recording names. A build id decides; only where the recording has none
// does a path, and then never one of this host. Any thread may ask.
class SymbolFinder {
 public:
  SymbolFinder(const Recording& recording, std::vector<const symbols::Bundle*> bundles,
               bool use_host);

  // Each is null if it is not at hand.
  const CodeGuide* guide_of(size_t file);
  const symbols::Binary* kernel();
  // For a guest's bundles. Of several, it is the one whose names are those of `boot`.
  const symbols::Binary* guest_kernel(const symbols::BootFiles& boot);
  const symbols::Binary* module(const std::string& name, const std::string& build_id);

 private:
  struct Slot {
    std::once_flag sought;
    std::optional<CodeGuide> guide;
  };

  const symbols::Binary* by_id(const symbols::SymbolNeed& need, const std::string& id);
  const symbols::Binary* by_path(const RecordedFile& file);
  Strings keys_of(const symbols::SymbolNeed& need) const;
  // Null if there are several, too.
  const symbols::Binary* only_match(const symbols::SymbolNeed& need);
  bool is_of_other_build() const;

  const Recording& recording_;
  std::vector<const symbols::Bundle*> bundles_;
  bool use_host_;
  std::deque<Slot> slots_;
  std::recursive_mutex mutex_;
  std::map<std::string, std::optional<symbols::Binary>> binaries_;
  std::optional<const symbols::Binary*> kernel_;
  std::map<std::string, const symbols::Binary*> modules_;
};

}  // namespace pack::profile
