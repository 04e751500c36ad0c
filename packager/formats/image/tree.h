#pragma once

#include <map>

#include "formats/image/file_system.h"

namespace pack::inline formats {

// A root filesystem in memory. The root itself is implied, and every entry's parent is a directory.
// It only stores: layering.h and replay.h have the two rules by which entries get in.
class Tree final : public FileSystem {
 public:
  using Entries = std::map<ImagePath, Entry>;

  Entries::const_iterator begin() const { return entries_.begin(); }
  Entries::const_iterator end() const { return entries_.end(); }
  Entries::iterator begin() { return entries_.begin(); }
  Entries::iterator end() { return entries_.end(); }
  size_t size() const { return entries_.size(); }

  // The root directory, which only the readers of finished images describe.
  const Entry& top() const { return top_; }
  void set_top(Entry directory) { top_ = std::move(directory); }

  // The entry with exactly this path.
  const Entry* find(const ImagePath& path) const;
  Entry* find(const ImagePath& path);
  // The entry that `path` leads to through any symlinks.
  const Entry* follow(std::string_view path) const;
  bool has_children(const ImagePath& path) const;
  // All that is under it.
  std::pair<Entries::const_iterator, Entries::const_iterator> below(const ImagePath& path) const;

  // The parent must be a directory already. Returns the tree's own copy of the path.
  const ImagePath& set(const ImagePath& path, Entry entry);
  // Removes what is under the path too.
  void erase(const ImagePath& path);
  // What is under `directory`, as a tree of its own.
  Tree subtree(const ImagePath& directory) const;

  // The bytes of all files, with hard links counted once. Each file takes whole `unit`s.
  uint64_t file_bytes(uint64_t unit = 1) const;

  std::optional<Node> node_at(const ImagePath& path) const override;
  Strings names_in(const ImagePath& directory) const override;
  Entry load(const ImagePath& path) const override;

 private:
  Entry top_ = Entry::dir();
  Entries entries_;
};

}  // namespace pack::inline formats
