#pragma once

#include <cstdint>
#include <optional>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// With `keep` or `older_than`, an item goes unless one of them speaks for it. With neither, only
// what is of no use goes.
struct PruneOptions {
  // Build ids, recordings and bundles.
  Strings keep;
  // In seconds since it was last added.
  std::optional<uint64_t> older_than;
  bool dry_run = false;
  // For a .tar.zst.
  int64_t time = 0;
};

struct Pruned {
  Items removed;
  size_t kept = 0;
};

// A damaged item that stays is rewritten from what is left of it.
Pruned prune(const fs::path& path, const PruneOptions& options);

}  // namespace pack::symbols
