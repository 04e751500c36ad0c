#pragma once

#include <map>
#include <mutex>

#include "fetch/inputs.h"
#include "formats/image/tree.h"

namespace pack::fetch {

// A directory of the host as a root. Nothing is read until it is asked for.
class HostRoot final : public FileSystem {
 public:
  // With `relative_names`, what is read is recorded by its path from the current directory.
  HostRoot(fs::path root, Inputs& inputs, bool relative_names = false)
      : root_(std::move(root)), inputs_(inputs), relative_names_(relative_names) {}

  std::optional<Node> node_at(const ImagePath& path) const override;
  Strings names_in(const ImagePath& directory) const override;
  // Owned by root, unless it is setuid or setgid to someone else. The group may write only where
  // everyone may: that bit mostly tells the umask. It has no time, unless Python's bytecode
  // depends on that.
  Entry load(const ImagePath& path) const override;

  // These canonical paths are not listed, nor a directory that holds nothing else: a build's own
  // outputs must not become its inputs.
  void hide(const std::vector<fs::path>& paths);
  const fs::path& top() const { return root_; }
  fs::path host_path(const ImagePath& path) const;

 private:
  bool is_hidden(const fs::path& canonical) const;

  fs::path root_;
  Inputs& inputs_;
  bool relative_names_;
  fs::path canonical_root_;
  std::vector<fs::path> hidden_;
  mutable std::mutex link_groups_mutex_;
  mutable std::map<std::pair<uint64_t, uint64_t>, uint64_t> link_groups_;
};

// All that is under `directory` of any root. It is loaded on all cores, a level at a time.
Tree read_all(const FileSystem& root, const ImagePath& directory);

}  // namespace pack::fetch
