#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "names/kernel_names.h"
#include "symbols/needs.h"
#include "unwind/code_guide.h"

namespace pack {

// Finds the files that a recording names. A build id decides; only where the recording has none
// does a path, and then never one of this host. Any thread may ask.
class SymbolFinder {
 public:
  SymbolFinder(const Recording& recording, std::vector<const Bundle*> bundles, bool use_host);

  // Each is null if it is not at hand.
  const CodeGuide* guide_of(size_t file);
  const Binary* kernel();
  // For a guest's bundles. Of several, it is the one whose names are those of `boot`.
  const Binary* guest_kernel(const BootFiles& boot);
  const Binary* module(const std::string& name, const std::string& build_id);

 private:
  struct Slot {
    std::once_flag sought;
    std::optional<CodeGuide> guide;
  };

  const Binary* by_id(const SymbolNeed& need, const std::string& id);
  const Binary* by_path(const RecordedFile& file);
  Strings keys_of(const SymbolNeed& need) const;
  // Null if there are several, too.
  const Binary* only_match(const SymbolNeed& need);
  bool is_of_other_build() const;

  const Recording& recording_;
  std::vector<const Bundle*> bundles_;
  bool use_host_;
  std::deque<Slot> slots_;
  std::recursive_mutex mutex_;
  std::map<std::string, std::optional<Binary>> binaries_;
  std::optional<const Binary*> kernel_;
  std::map<std::string, const Binary*> modules_;
};

}  // namespace pack
