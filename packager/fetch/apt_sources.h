#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/text.h"

namespace pack::fetch {

// What is empty is as on the host.
struct AptArchive {
  std::string suite{};
  std::string mirror{};
  std::string keyring{};
  Strings components{};
};
// With none, apt takes the host's own sources.
using AptSettings = std::vector<AptArchive>;

// Fails on a host without apt.
Command apt_command(Strings argv);

// "bookworm". Empty if the host does not say.
std::string host_codename();

// "sid", or "bookworm+vendor". Empty if no suite is named.
std::string suites_of(const AptSettings& settings);

// The settings, as the files that apt reads.
struct AptSources {
  explicit AptSources(const AptSettings& settings);

  // In the deb822 format. Empty for the host's own.
  std::string list;
  // As auth.conf has them.
  std::string logins;
  // By file name. With none, the host's count.
  std::map<std::string, std::string> keyrings;
  // Equal for sources whose package lists are.
  std::string identity;
};

}  // namespace pack::fetch
