#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/files.h"

namespace pack::inline base {

// Files that are slow to get or to make. Safe for parallel builds; damaged entries count as absent.
class Cache {
 public:
  explicit Cache(fs::path root) : root_(std::move(root)) {}
  // $PACK_CACHE_DIR, else $XDG_CACHE_HOME/pack, else ~/.cache/pack, else a folder under /tmp.
  static fs::path default_root();

  // A folder of the cache, made if need be.
  fs::path folder(const fs::path& name) const;

  // The contents that have this SHA-256.
  std::optional<Bytes> find_content(const std::string& hash) const;
  // Returns the SHA-256.
  std::string store_content(const Bytes& data) const;

  // What was last stored under `key`, which may be any text.
  std::optional<Bytes> find(const std::string& key) const;
  void store(const std::string& key, const Bytes& data) const;
  void store_under_all(const std::vector<std::string>& keys, const Bytes& data) const;
  Bytes find_or_make(const std::string& key, const std::function<Bytes()>& make) const;

 private:
  fs::path root_;
};

}  // namespace pack::inline base
