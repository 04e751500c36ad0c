#pragma once

#include <vector>

#include "build/igvm_output.h"
#include "build/record_writer.h"
#include "build/session.h"

namespace pack {

enum class OutputFormat { cpio, tar, dir };

struct BuildOptions {
  fs::path output;
  OutputFormat format = OutputFormat::cpio;
  FetchOptions fetch;
  IgvmOptions igvm;
  fs::path depfile;
  // Default: the image.
  std::string depfile_target;
  bool dry_run = false;
};

struct BuildResult {
  Resolved resolved;
  BuildRecord record;
  std::vector<CheckResult> checks;

  bool ok() const { return all_passed(checks); }
};

// Resolves, writes and checks. If a check fails or anything throws, the output stays as it was.
BuildResult build(const Manifest& manifest, const BuildOptions& options);

}  // namespace pack
