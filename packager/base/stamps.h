#pragma once

#include <sys/stat.h>

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hashes.h"

namespace pack {

// One state of a file or folder. Every write moves the change time, and nothing can set it back.
struct Stamp {
  uint64_t inode;
  uint64_t device;
  int64_t size;
  // In nanoseconds.
  int64_t modified;
  int64_t changed;

  static Stamp of(const struct stat& status);
  auto operator<=>(const Stamp&) const = default;
};

// What files and folders held in the last build, so that a rebuild need not read them. Any thread
// may use this.
class Stamps {
 public:
  // Builds with the same `scope` share what is known. A damaged memory counts as none.
  Stamps(const fs::path& cache_root, const std::string& scope, Hashes& hashes);

  // Gives `hashes` a file that was just read, with its hash if that is known. For one thread.
  void hash_input(const fs::path& path, const struct stat& status, const Bytes& data);
  // Empty unless `hashes` has it.
  std::string_view digest_of(const Bytes& data) const { return hashes_.find(data); }

  // Stamps count only on a filesystem that this was called for, and that keeps times truly.
  void admit(const fs::path& path, dev_t device);
  bool is_known_to_hold(const struct stat& status, std::string_view digest);
  // For what anyone may write to. `status` is from before it was read.
  void note_read(const struct stat& status, std::string_view digest);
  // For what nobody else can reach until after `save`.
  void note_written(const struct stat& status, std::string_view digest);

  // Keeps what this build noted or used. Call it once the inputs are known not to have changed.
  void save();

 private:
  struct Record {
    Stamp stamp;
    std::array<char, 64> digest;
  };

  void load();
  const Record* recall(const struct stat& status);

  fs::path root_;
  fs::path file_;
  Hashes& hashes_;
  int64_t started_;
  // Sorted.
  std::vector<Record> before_;
  std::vector<std::pair<struct stat, Bytes>> unhashed_inputs_;

  std::mutex mutex_;
  std::map<dev_t, bool> is_trusted_;
  std::vector<Record> noted_;
};

}  // namespace pack
