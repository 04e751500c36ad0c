#pragma once

#include <vector>

#include "build/record.h"
#include "build/session.h"

namespace pack {

enum class OutputFormat { cpio, tar, dir };

struct BuildOptions {
  fs::path output;
  OutputFormat format = OutputFormat::cpio;
  FetchOptions fetch;
  fs::path depfile;
  bool dry_run = false;
};

struct BuildResult {
  Resolved resolved;
  BuildRecord record;
  std::vector<CheckResult> checks;

  bool ok() const;
};

// Resolves, writes and checks. If a check fails or anything throws, the output stays as it was.
BuildResult build(const Manifest& manifest, const BuildOptions& options);

// `kernel.require`, with its sets expanded.
Strings required_capabilities(const Manifest& manifest);
Strings allowed_failures(const Manifest& manifest);

}  // namespace pack
