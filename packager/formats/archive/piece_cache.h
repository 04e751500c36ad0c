#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "formats/archive/codec.h"
#include "formats/archive/layout.h"

namespace pack::inline formats {

// Compressed pieces from earlier builds, found by the hashes of what is in them. A
// cache that is damaged, full or read-only costs time and nothing else. Any thread may use it.
class PieceCache {
 public:
  explicit PieceCache(fs::path root) : root_(std::move(root)) {}

  // Of these bytes of a piece. Another version of pack may cut the same piece into other parts.
  static std::string key_of(const Compression& compression, LaidEntries piece, uint64_t offset,
                            uint64_t size);
  std::optional<std::string> find(const std::string& key) const;
  void stage(const std::string& key, std::string_view stream);
  // Lets other builds see what was staged. If a file was written to after it was hashed, its piece
  // has the wrong key: so call this only once the inputs are known not to have changed.
  void commit();

 private:
  void give_up(const Error& error);

  fs::path root_;
  std::mutex mutex_;
  std::optional<TempDir> staging_;
  std::map<std::string, uint64_t> staged_sizes_;
  bool has_given_up_ = false;
};

}  // namespace pack::inline formats
