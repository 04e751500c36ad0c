#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/file_list.h"

namespace pack {

// Where a build into this canonical directory writes first.
fs::path draft_beside(const fs::path& directory);

// Makes a build's outputs appear all at once or not at all, and keeps what pack did not write.
//
// They are written to `new` in a work folder. To publish, each output that changes gives way to a
// symlink that leads to it through `current`, itself a symlink to `old`. One rename points
// `current` at `new`, and the real files then take the symlinks' places. So wherever that is cut
// short, every path leads to the same build, and the next build has only the last step to do.
class OutputDirectory {
 public:
  // Waits for any other build into the same directory.
  explicit OutputDirectory(const fs::path& directory);
  OutputDirectory(const OutputDirectory&) = delete;
  OutputDirectory& operator=(const OutputDirectory&) = delete;
  ~OutputDirectory();

  // Where to write.
  const fs::path& draft() const { return draft_; }
  // Writes a folder of many files at the top. If the last build left the very same, that one stays.
  // It may run beside other writes to the draft.
  void write_folder(const std::string& name, const FileList& files);
  // What is there so far, by relative path.
  std::set<std::string> written() const;
  void publish();

 private:
  // What the previous build wrote. Reading it takes long enough to be done beside other work.
  const std::set<std::string>& ours();
  void keep_foreign_files(const std::string& top);
  fs::path link_for(const std::string& top) const;
  void switch_at_once(const std::set<std::string>& tops);
  void replace_links();
  void move_one_by_one(const std::set<std::string>& tops);
  void clean_up() noexcept;

  fs::path directory_;
  fs::path work_;
  fs::path draft_;
  Fd lock_;
  std::optional<std::set<std::string>> ours_;
  // What write_folder was given, by the folder's name.
  std::map<std::string, std::vector<std::string>> folders_;
  std::set<std::string> unchanged_folders_;
  bool created_ = false;
  // Then the work folder holds outputs, and must stay.
  bool has_links_ = false;
};

}  // namespace pack
