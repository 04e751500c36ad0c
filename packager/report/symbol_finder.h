#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "perfdata/recording.h"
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
  // The guest's bundle is the user's word for which kernel ran there.
  const Binary* only_kernel();
  const Binary* module(const std::string& name, const std::string& build_id);

 private:
  using Kind = BundleItem::Kind;
  struct Slot {
    std::once_flag sought;
    std::optional<CodeGuide> guide;
  };
  // Keys of the bundles' items.
  using Keys = std::map<std::string, const BundleItem*>;

  const Binary* by_id(Kind kind, const std::string& name, const std::string& id);
  const Binary* without_id(const RecordedFile& file);
  Keys items_where(const std::function<bool(const BundleItem&)>& matches) const;
  Keys items_at(const std::string& path) const;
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
