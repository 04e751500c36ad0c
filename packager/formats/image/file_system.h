#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "formats/image/entry.h"
#include "formats/image/image_path.h"

namespace pack::inline formats {

// The kernel's limit on the symlinks that one path may pass through.
constexpr unsigned kKernelLinkDepth = 40;

// Where a walk along a path ended.
struct Walk {
  enum class End {
    found,
    absent,          // All but the last name exists.
    missing_parent,  // `path` is the directory that is missing.
    not_a_directory,
    too_many_links,
    name_too_long,
  };
  End end = End::found;
  // The place that was reached, with no symlink among its parents.
  ImagePath path;
  EntryType type = EntryType::dir;

  bool found() const { return end == End::found; }
  bool found(EntryType wanted) const { return found() && type == wanted; }
  // Why the walk did not get there: "/usr/lib does not exist".
  std::string obstacle() const;
};

// A root directory that can be searched: an image, an archive, or a folder of the host. Symlinks
// resolve inside it, as they would after chroot.
class FileSystem {
 public:
  struct Node {
    EntryType type;
    std::string target;
  };

  virtual ~FileSystem() = default;

  // These three take paths with no symlink among their parents.
  virtual std::optional<Node> node_at(const ImagePath& path) const = 0;
  virtual Strings names_in(const ImagePath& directory) const = 0;
  // Several threads may load at once.
  virtual Entry load(const ImagePath& path) const = 0;

  // Resolves `path` as the kernel does, so it may have `..` in it.
  Walk walk(std::string_view path, bool follow_last = true,
            unsigned link_depth = kKernelLinkDepth) const;
  // The contents of the regular file that `path` leads to.
  std::optional<Bytes> read(std::string_view path) const;
  // The names in the directory that `path` leads to; none if it leads elsewhere.
  Strings list(std::string_view path) const;
  // The regular files at or under `path`, depth first and in the order of names. It follows no
  // symlink.
  std::vector<ImagePath> files_under(const ImagePath& path, std::string_view skipped = "") const;

 protected:
  FileSystem() = default;
  FileSystem(const FileSystem&) = default;
  FileSystem& operator=(const FileSystem&) = default;
};

using Root = std::shared_ptr<const FileSystem>;

}  // namespace pack::inline formats
