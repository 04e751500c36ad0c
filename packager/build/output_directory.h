#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/text.h"
#include "build/switch_over.h"

namespace pack {

// Where a build into this canonical directory writes first.
fs::path draft_beside(const fs::path& directory);

// Makes a build's outputs appear all at once or not at all, and keeps what pack did not write.
class OutputDirectory {
 public:
  // Waits for any other build into the same directory.
  explicit OutputDirectory(const fs::path& directory);
  OutputDirectory(const OutputDirectory&) = delete;
  OutputDirectory& operator=(const OutputDirectory&) = delete;
  ~OutputDirectory();

  // Where to write.
  const fs::path& draft() const { return draft_; }
  // Writes a folder of many files at the top. Of what the last build left there, only what differs
  // is written. It may run beside other writes to the draft.
  void write_folder(const std::string& name, const FileList& files, Stamps* stamps);
  // What is there so far, by relative path, sorted.
  Strings written() const;
  void publish();

 private:
  // What the previous build wrote. Reading it takes long enough to be done beside other work.
  const std::set<std::string>& ours();
  void keep_foreign_files(const std::string& top);
  void refuse_if_foreign(const std::string& path);
  void patch_folder(const std::string& name, const ListChanges& changes);
  void move_one_by_one();
  void clean_up() noexcept;

  fs::path directory_;
  fs::path work_;
  fs::path draft_;
  Fd lock_;
  std::optional<std::set<std::string>> ours_;
  // The paths of all that write_folder was given, by the folder's name.
  std::map<std::string, Strings> folders_;
  std::set<std::string> patched_folders_;
  Switch switch_;
  bool created_ = false;
  // Then the work folder holds outputs, and must stay.
  bool is_switching_ = false;
};

}  // namespace pack
