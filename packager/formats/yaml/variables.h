#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/yaml/yaml.h"

namespace pack::inline formats {

using Definitions = std::map<std::string, std::string>;

// -D wins over the manifest's `vars`, which win over the environment. In the value of a variable,
// its own name means the environment's.
class Variables {
 public:
  Variables() = default;
  Variables(Definitions command_line, const Node* vars);
  // With other `vars`. The two share what they have read from outside.
  Variables with(const Node* vars) const;

  // By name, where each that was read from outside came from: "-D" or "environment".
  const Definitions& origins() const { return reads_->origins; }
  // Those of a URL, also where they came from a variable with a name such as CI_TOKEN.
  void remember_secrets_in(const std::string& url) const;

  // `expanding` has the variables that led here, so that a cycle shows.
  std::optional<std::string> find(const std::string& name, Strings expanding = {}) const;

  // Replaces ${NAME} and ${NAME:-default}; $${ gives a literal ${.
  std::string expand(std::string_view text, const Origin& origin,
                     const Strings& expanding = {}) const;

  // Expands a host path. A relative one starts where it was written: at the file that holds it,
  // or that holds the variable it begins with; at the current directory for -D and the environment.
  std::string expand_path(std::string_view text, const Origin& origin) const;

 private:
  Origin where_written(std::string_view text, const Origin& origin,
                       const std::string& holder = "") const;
  std::optional<std::string> from_outside(const std::string& name, bool is_in_own_value) const;

  struct Reads {
    Definitions origins;
    Definitions values;
    Strings shadowed;
  };
  std::shared_ptr<Reads> reads_ = std::make_shared<Reads>();

  Definitions command_line_;
  std::map<std::string, Node> vars_;
};

// `path` as seen from the file at `origin`. Absolute and `pack:` paths stay as they are.
std::string path_from(const Origin& origin, const std::string& path);

}  // namespace pack::inline formats
