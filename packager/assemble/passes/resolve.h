#pragma once

#include <optional>
#include <set>
#include <string>

#include "image/tree.h"
#include "kernel/kernel.h"
#include "manifest/manifest.h"
#include "sources/sources.h"
#include "symbols/bundle.h"

namespace pack {

// What a manifest comes to.
struct Resolved {
  Tree tree;
  Bundle bundle;
  std::optional<Kernel> kernel;
  // Where perf came from, in words; empty if there is none.
  std::string perf_source;
  // The ELF files that came with tools.
  std::set<ImagePath> tool_files;
};

Resolved resolve(const Manifest& manifest, Sources& sources);

}  // namespace pack
