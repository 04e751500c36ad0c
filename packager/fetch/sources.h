#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/cache.h"
#include "fetch/apt.h"
#include "fetch/inputs.h"
#include "fetch/lock_file.h"
#include "fetch/source.h"
#include "formats/packages/package.h"

namespace pack::fetch {

// A file where it was found, so that its libraries and its debug file can be sought around it.
struct FoundFile {
  Entry entry;
  std::string name;
  Root root{};
  ImagePath path{};
};

// The regular file that `path` leads to, apart from its hard links.
std::optional<FoundFile> file_in(const Root& root, const std::string& path);

// What all the sources of one run share.
struct SourceContext {
  Cache cache;
  Inputs inputs{"."};
  LockFile lock{};
  bool offline = false;
  std::vector<fs::path> own_outputs{};
};

// Turns sources into files and trees, for one architecture and one set of apt settings.
class Sources {
 public:
  Sources(SourceContext& context, Arch arch, AptSettings apt = {})
      : context_(context), arch_(arch), apt_settings_(std::move(apt)) {}

  // The file that a source is, or the member that its `path` picks. Of a package or directory
  // with no `path`, it is the first of `likely_members` that exists.
  FoundFile file(const Source& requested, const Strings& likely_members = {});
  // Whether `file` would find it. What is remote counts as there.
  bool exists(const Source& requested);
  // A directory, a package or an image, or the directory in it that `path` picks.
  Root root(const Source& source);
  // Whether `root` suits the source better than `file`.
  bool has_members(const Source& source);
  // The bytes of a source that is not a directory, whatever they are.
  Bytes raw(const Source& source);

  // The packages that an `apt:` source depends on; nothing for other sources.
  std::vector<Source> dependencies(const Source& source);
  // Follows a package that only depends on one whose name starts with `prefix`.
  Source follow_metapackage(const Source& source, const std::string& prefix);

  // The Debian package that a root is, or is a directory of.
  std::optional<Package> package_of(const Root& root) const;
  std::vector<ControlFields> offers(const Strings& packages) { return apt().offers(packages); }
  // Whether the build is locked, and the lock file has this package.
  bool is_pinned(const Source& package) const;

  Arch arch() const { return arch_; }
  SourceContext& context() const { return context_; }

 private:
  Source through_archive(const Source& source);
  Bytes fetch_any(const Source& source);
  std::optional<Bytes> released_package(const Source& source) const;
  Bytes fetch_package(const Source& source);
  Bytes fetch_url(const Source& source);
  Root whole_root(const Source& source);
  std::shared_ptr<Tree> image_root(const Source& source, const std::string& part);
  std::string apt_scope() const;
  Root shipped_root(const Source& source);
  std::optional<Bytes> shipped_file(const Source& source);
  FoundFile plain_file(const Source& source);
  Apt& apt();

  SourceContext& context_;
  Arch arch_;
  AptSettings apt_settings_;
  std::optional<Apt> apt_;
  std::map<std::string, Bytes> fetched_;
  std::map<std::string, Root> roots_;
  std::map<Root, ControlFields> controls_;
};

}  // namespace pack::fetch
