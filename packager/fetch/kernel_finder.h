#pragma once

#include <optional>
#include <vector>

#include "fetch/sources.h"
#include "formats/kernel/kernel.h"
#include "formats/kernel/modules.h"

namespace pack::fetch {

// The `kernel` key of a manifest.
struct KernelSpec {
  std::optional<Source> from;
  std::optional<Source> image;
  std::optional<Source> config;
  std::optional<Source> debug;
  std::optional<Source> module_tree;
  std::vector<Source> firmware;
  std::vector<Located> modules;
  ModuleLayout module_layout = ModuleLayout::depmod;
  std::vector<Located> require;
  Origin origin;
};

// Finds the parts, and fails if they are not of one kernel.
Kernel load_kernel(const KernelSpec& spec, Sources& sources);
// The same, with `package` in the place of `from`. `name` is for errors.
Kernel load_kernel(const KernelSpec& spec, Sources& sources, const Root& package,
                   const std::string& name);

}  // namespace pack::fetch
