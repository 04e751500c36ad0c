#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/image/file_system.h"

// The tools that pack can add, and those that it can recognise: manifests/builtin/.

namespace pack::tools {

// Work that proves a tool. manifests/builtin/tools.yaml explains the fields.
struct ToolTrial {
  std::vector<Strings> commands;
  std::string input;
  std::string expect;
  std::string shows;
  std::string sign;
};

struct CatalogueTool {
  std::string name;
  std::string summary;
  // What `auto` means.
  std::string source;
  // Other paths that lead to it, made where nothing else has them.
  Strings links;
  // Kernel capabilities.
  Strings needs;
  // Unpacked, with its libraries.
  uint64_t size = 0;
  bool keeps_names = false;
  ToolTrial trial;
};

Strings catalogue_names();
std::optional<CatalogueTool> find_tool(const std::string& name);

struct InstalledTool {
  CatalogueTool tool;
  std::string path;
};
// The catalogue's tools that an image has in the usual directories.
std::vector<InstalledTool> find_installed_tools(const FileSystem& image);

struct Recognition {
  // Empty if none was found.
  std::string tool;
  // Why some of the bytes could not be read; empty if all were.
  std::string obstacle;
  bool has_shell = false;
};
// The profiler, tracer or debugger that these bytes are, whatever their name. Looks inside
// compressed files and archives too.
Recognition recognise_tool(const Bytes& data);

}  // namespace pack::tools
