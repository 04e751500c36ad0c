#pragma once

#include <optional>
#include <string>

#include "base/arch.h"
#include "base/cache.h"
#include "base/process.h"
#include "fetch/apt_sources.h"
#include "fetch/inputs.h"
#include "formats/archive/tarball.h"

namespace pack::fetch {

// apt with a state of its own inside the cache. It checks signatures as ever, needs no root, and
// changes nothing on the host.
class Apt {
 public:
  Apt(const AptSettings& settings, Arch arch, const Cache& cache, bool offline);

  // What PACKAGE[=VERSION] stands for today. `source` and `scope` are left empty.
  Remote resolve(const std::string& request);
  // Every version that there is of those packages, in one call of apt. It is for what a build can
  // do without, so lists that could not be fetched are not asked for again for some hours.
  std::vector<ControlFields> offers(const Strings& names);
  // Nothing if the archive no longer has that version.
  std::optional<Bytes> download(const Remote& package);

 private:
  Command command(const std::string& program, const Strings& arguments) const;
  void write_configuration(const AptSources& sources);
  // Fetches the lists again, unless this run has already. Returns whether it did.
  bool refresh();
  bool is_fresh(const char* stamp) const;
  std::optional<ControlFields> show(const std::string& request);

  std::string scope_;
  bool offline_;
  bool is_local_ = false;
  bool refreshed_ = false;
  fs::path state_;
  // For what must not stay in the cache.
  std::optional<TempDir> private_;
  // Each is NAME=VALUE.
  Strings options_;
  std::string update_errors_;
  // By NAME=VERSION.
  std::map<std::string, ControlFields> offered_;
};

}  // namespace pack::fetch
