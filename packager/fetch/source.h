#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/yaml/variables.h"

namespace pack::fetch {

// Where bytes come from.
struct Source {
  enum class Kind { path, shipped, apt, url, git_info };

  Kind kind = Kind::path;
  // A host path, a path among the shipped files, PACKAGE[=VERSION], or a URL.
  std::string location;
  std::string sha256;
  // One member of an archive, package or directory.
  std::string member;
  // A path as it was typed, before it was made to start at its file.
  std::string typed;
  Origin origin;
  // Of a package that nobody asked for by name: the copy in pack's release will do.
  bool is_default = false;

  static Source parse(std::string_view text, const Origin& origin, const Variables& variables = {});
  // From the command line, where the shell has expanded what was to be expanded.
  static Source parse_argument(const std::string& text, const std::string& flag);
  // For messages and records, so a URL has no credentials.
  std::string str() const;
};

}  // namespace pack::fetch
