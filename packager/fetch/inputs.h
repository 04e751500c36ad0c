#pragma once

#include <sys/stat.h>

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace pack::fetch {

// Something that came over the network, as the lock file pins it.
struct Remote {
  // "apt:busybox", or a URL.
  std::string source;
  std::string sha256;
  std::string url{};
  // The rest is for packages. `scope` is the architecture and suite that the name was looked up in.
  std::string scope{};
  std::string package{};
  std::string version{};
  std::string architecture{};

  bool operator==(const Remote&) const = default;
};

// All that a build has read, for build.json, the SBOM and the depfile.
class Inputs {
 public:
  // `project` is the directory of the manifest.
  explicit Inputs(const fs::path& project);

  // Gives the same bytes however often it is asked. Several threads may read at once.
  Bytes read(const fs::path& path);
  // A directory that was listed, or a file that counts without being read.
  void depend_on(const fs::path& path) { other_dependencies_.insert(current_ / path); }
  // A file that was looked for in vain, or a symlink that was followed. Make and Ninja cannot watch
  // those, but its directory changes with it.
  void watch_name(const fs::path& path) {
    const std::scoped_lock lock(reading_);
    watched_directories_.insert((current_ / path).parent_path());
  }
  void add_shipped(const std::string& name, const Bytes& data) { by_name_[name] = data; }
  void add_remote(const Remote& remote);

  // Fails if a file was written to since it was read.
  void require_unchanged() const;

  fs::path project() const { return project_; }
  // Whether the path moves with the project.
  bool is_in_project(const fs::path& path) const;
  // A name that is the same wherever the project lies and pack is run from.
  std::string name_of(const fs::path& path) const;

  // By name_of.
  const std::map<std::string, Bytes>& files() const { return by_name_; }
  // The files of the host that were read.
  std::vector<fs::path> paths() const;
  const std::vector<Remote>& remotes() const { return remotes_; }
  // Absolute paths. A directory that holds one of `outputs` changes with every build, so it is
  // not watched for names.
  std::set<std::string> dependencies(const std::vector<fs::path>& outputs) const;

 private:
  struct File {
    Bytes data;
    // From before it was read.
    struct stat status {};
  };

  fs::path current_ = fs::current_path();
  // Both are absolute and end with a slash. The second has no `..`.
  std::string project_;
  std::string normal_project_;
  std::mutex reading_;
  std::map<std::string, File> files_;
  std::map<std::string, Bytes> by_name_;
  std::vector<Remote> remotes_;
  std::set<std::string> other_dependencies_;
  std::set<std::string> watched_directories_;
};

}  // namespace pack::fetch
