#pragma once

#include <map>
#include <set>

#include "base/files.h"
#include "formats/archive/initrd.h"

namespace pack::inline formats {

[[noreturn]] void fail_damaged(const std::string& name, std::string_view damage);
[[noreturn]] void fail_cut_short(const std::string& name, uint64_t size, uint64_t whole_size);

// Makes a tree of what the reader of a filesystem finds, within the limits. It trusts nothing: a
// damaged filesystem can have any name, twice, and a directory inside itself.
class Collector {
 public:
  Collector(std::string name, KeepData keep, const ReadLimits& limits)
      : name_(std::move(name)), keep_(std::move(keep)), limits_(limits) {}

  ImagePath path_of(const ImagePath& directory, std::string_view name) const;
  // Adds another name of an inode that was added before. Returns false for a new inode.
  bool add_link(const ImagePath& path, uint64_t inode);
  void add(const ImagePath& path, uint64_t inode, Entry entry);
  // For a file whose data does not lie in the image in one piece. If it is wanted, `copy` appends
  // it to a temporary file.
  void add_unread(const ImagePath& path, uint64_t inode, Entry entry, uint64_t size,
                  const std::function<void(Spool&)>& copy);

  Initrd finish() &&;

 private:
  std::string name_;
  KeepData keep_;
  ReadLimits limits_;
  Initrd read_;
  std::map<uint64_t, const ImagePath*> first_names_;
  // By the number of the member.
  std::map<size_t, uint64_t> spool_offsets_;
  size_t members_ = 0;
  Spool spool_;
};

}  // namespace pack::inline formats
