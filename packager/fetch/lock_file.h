#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "fetch/inputs.h"

namespace pack::fetch {

// What each remote source stood for when the manifest was last built.
class LockFile {
 public:
  static constexpr unsigned kVersion = 1;

  // With no path nothing is kept. With `locked`, sources must be what the file says.
  explicit LockFile(fs::path path = {}, bool locked = false);

  bool is_locked() const { return locked_; }
  const fs::path& path() const { return path_; }

  bool pins(const std::string& source, const std::string& scope) const {
    return pins_.contains({source, scope});
  }
  // What a locked build must use; nothing if the build is not locked. Fails if there is no pin.
  std::optional<Remote> required(const std::string& source, const std::string& scope) const;
  // Fails if the build is locked and this is not what the file says.
  void record(const Remote& remote);
  // Pins that this build did not use stay: other features and architectures need them, and another
  // build may have added some meanwhile. `held_folder` is one that this process has locked.
  void save(const fs::path& held_folder = {}) const;

 private:
  fs::path path_;
  bool locked_;
  std::map<std::pair<std::string, std::string>, Remote> pins_;
  std::vector<Remote> changed_;
};

// It has no credentials. URLs that differ only in their queries are told apart by their `scope`.
Remote remote_of_url(const std::string& url, const std::string& hash);
Json to_json(const Remote& remote);
Remote remote_from_json(const Json& json);

}  // namespace pack::fetch
