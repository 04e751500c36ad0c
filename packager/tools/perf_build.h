#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fetch/sources.h"

namespace pack::tools {

constexpr const char* kDefaultPerfSource = "apt:linux-source";

struct BuiltPerf {
  Bytes binary;
  // The source, in words.
  std::string from;
  // The packages that went into it.
  std::vector<fetch::Remote> remotes;
  bool came_with_pack = false;

  Json to_json() const;
};

// Builds a static perf from a kernel tree, a tarball or a source package, checks that nothing was
// silently left out, and caches it. A source that was built before is not built again.
// `apt` is for the source alone: the libraries must suit the host's compiler.
BuiltPerf build_perf(const fetch::Source& requested, Arch arch, fetch::SourceContext& context,
                     const fetch::AptSettings& apt = {});

// Makes it the perf of the manifests in the directory `project`.
void choose_for_project(const BuiltPerf& perf, Arch arch, const Cache& cache,
                        const fs::path& project);
// The one that was chosen so, else that of pack's release, else the one that was last built from
// the default source.
std::optional<BuiltPerf> usual_perf(const Cache& cache, Arch arch, const fs::path& project);
// The one with this SHA-256.
std::optional<BuiltPerf> cached_perf(const Cache& cache, Arch arch, const std::string& hash);

}  // namespace pack::tools
