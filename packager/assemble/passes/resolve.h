#pragma once

#include <optional>
#include <set>
#include <string>

#include "assemble/manifest/manifest.h"
#include "fetch/sources.h"
#include "formats/image/tree.h"
#include "formats/kernel/kernel.h"
#include "symbols/bundle/bundle.h"

namespace pack::assemble {

// What a manifest comes to.
struct Resolved {
  Tree tree;
  symbols::Bundle bundle;
  std::optional<Kernel> kernel;
  // Where perf came from, in words; empty if there is none.
  std::string perf_source;
  // The ELF files that came with tools.
  std::set<ImagePath> tool_files;
  // Those that have files in the image.
  std::vector<Package> packages;
  // The hashes of the downloads that the kernel came with, or that perf was built from.
  std::set<std::string> ingredients;
};

struct Original;

// With an `original`, the manifest only adds to that image.
Resolved resolve(const Manifest& manifest, fetch::Sources& sources, Original* original = nullptr);

// Whether one of the manifest's rootfs lists puts perf into the image.
bool a_rootfs_list_names_perf(const Manifest& manifest, fetch::Sources& sources);

}  // namespace pack::assemble
