#pragma once

#include <map>
#include <set>
#include <tuple>

#include "formats/perfdata/recording.h"

namespace pack::inline formats {

// Reads the notes that recorder_protocol.h describes.
class RecorderNotes {
 public:
  void add(std::string_view body);
  // What they say goes before perf's own table of build ids, which knows only paths.
  void apply_to(Recording& recording) const;
  // Of a stream that pack-record did not get to finish.
  bool lack_their_end() const { return is_stream_ && !has_end_; }

 private:
  void add_about_module(std::string_view kind, std::string_view rest);
  void apply_to(RecordedFile& file) const;

  std::string kernel_;
  std::string vdso_;
  // By inode, generation and path.
  std::map<std::tuple<uint64_t, uint64_t, std::string>, std::set<std::string>> files_;
  std::vector<ModuleLoad> modules_;
  std::map<std::string, size_t, std::less<>> latest_module_;
  std::set<uint64_t> unsampled_processors_;
  bool has_all_modules_ = false;
  bool is_stream_ = false;
  bool has_end_ = false;
  std::string kallsyms_;
  std::string stack_event_;
  std::string snapshot_event_;
};

}  // namespace pack::inline formats
