#pragma once

#include <optional>

#include "assemble/manifest/manifest.h"
#include "fetch/sources.h"

namespace pack::assemble {

struct FetchOptions {
  bool offline = false;
  bool no_cache = false;
  bool locked = false;
  // Default: beside the manifest, named after it. A shipped manifest has none.
  std::string lock_file{};
};

// The cache, lock file and record of inputs through which one manifest is resolved.
class Session {
 public:
  Session(const Manifest& manifest, const FetchOptions& options);

  fetch::SourceContext& context() { return context_; }
  fetch::Sources& sources() { return sources_; }

 private:
  std::optional<TempDir> throwaway_cache_;
  fetch::SourceContext context_;
  fetch::Sources sources_;
};

// Empty for a shipped manifest, or one that is not a regular file.
fs::path default_lock_file(const Manifest& manifest);

// $SOURCE_DATE_EPOCH, else 0.
int64_t source_date_epoch();

}  // namespace pack::assemble
