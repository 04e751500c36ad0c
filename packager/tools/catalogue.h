#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/text.h"

// The tools that pack can add, and those that it can recognise: manifests/builtin/.

namespace pack {

struct CatalogueTool {
  std::string name;
  // What `auto` means.
  std::string source;
  // Other paths that lead to it, made where nothing else has them.
  Strings links;
  // Kernel capabilities.
  Strings needs;
};

Strings catalogue_names();
std::optional<CatalogueTool> find_tool(const std::string& name);

// The profiler, tracer or debugger that these bytes are, whatever their name. Looks inside
// compressed files and archives too.
std::optional<std::string> recognise_tool(const Bytes& data);

}  // namespace pack
