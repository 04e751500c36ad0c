#pragma once

#include <set>
#include <string>

#include "base/files.h"

namespace pack {

// Where a build into this canonical directory writes first.
fs::path draft_beside(const fs::path& directory);

// Makes a build's outputs appear whole or not at all. They are written beside the directory, and
// one rename swaps the two. What pack did not write there is kept.
//
// A directory that cannot be swapped (the current one, a mount point, or one with other things at
// its top) gets one rename for each output instead, with build.json last.
class OutputDirectory {
 public:
  // Waits for any other build into the same directory.
  explicit OutputDirectory(const fs::path& directory);
  OutputDirectory(const OutputDirectory&) = delete;
  OutputDirectory& operator=(const OutputDirectory&) = delete;
  ~OutputDirectory();

  // Where to write.
  const fs::path& draft() const { return draft_; }
  // What is there so far, by relative path.
  std::set<std::string> written() const;
  void publish();

 private:
  void keep_foreign_files(const std::string& top) const;
  void move_one_by_one(const std::set<std::string>& tops) const;

  fs::path directory_;
  fs::path draft_;
  Fd lock_;
  Fd draft_lock_;
  // What the previous build wrote.
  std::set<std::string> ours_;
  bool created_ = false;
};

}  // namespace pack
