#pragma once

#include <string>
#include <vector>

#include "base/files.h"

// How much room the cache under `root` takes, and keeping that under a cap. Only files that are
// named as pack names its own are ever counted or removed.

namespace pack::inline base {

// The folders whose files are each named by a SHA-256.
constexpr const char* kCachedContents = "sha256";
constexpr const char* kCachedKeys = "keys";
constexpr const char* kCachedPieces = "pieces";
// Only pack 0.1 wrote and read these. They are still counted, trimmed and cleared.
constexpr const char* kCachedStamps = "stamps";
// Where files wait until they are moved into those.
constexpr const char* kCacheStaging = "staging";

struct CacheShare {
  std::string name;
  uint64_t files = 0;
  uint64_t bytes = 0;
};
// "pieces", "stamps", "downloads" and "apt". The last, apt's lists, is outside the cap.
std::vector<CacheShare> cache_usage(const fs::path& root);

// $PACK_CACHE_SIZE, else 10 GiB.
uint64_t cache_cap();

// The room that a file of this size is counted for.
uint64_t room_for(uint64_t size);
// Reads a file, if it can, and marks it as used now, which makes it the last to go.
std::optional<Bytes> use_cached(const fs::path& path);
// Call it after adding files. It trims the cache if they have taken it past the cap.
void count_cache_growth(const fs::path& root, uint64_t room);

// Removes what has lain unused for longest, until the rest fits the cap.
void trim_cache(const fs::path& root);
void clear_cached_pieces(const fs::path& root);
void clear_cache(const fs::path& root);

}  // namespace pack::inline base
