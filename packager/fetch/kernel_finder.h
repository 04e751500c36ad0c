#pragma once

#include <optional>
#include <vector>

#include "kernel/kernel.h"
#include "kernel/modules.h"
#include "sources/sources.h"

namespace pack {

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

}  // namespace pack
