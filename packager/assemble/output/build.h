#pragma once

#include <vector>

#include "assemble/output/igvm_output.h"
#include "assemble/output/image_writer.h"
#include "assemble/output/record_writer.h"
#include "assemble/output/session.h"

namespace pack::assemble {

struct BuildOptions {
  fs::path output;
  OutputFormat format = OutputFormat::cpio;
  FetchOptions fetch;
  IgvmOptions igvm;
  std::string depfile;
  // Default: the image.
  std::string depfile_target;
  bool dry_run = false;
  // The production gate is among the checks.
  bool without_perf = false;
  // The finished image that the manifest adds to, if any.
  Original* original = nullptr;
};

struct BuildResult {
  Resolved resolved;
  verify::BuildRecord record;
  std::vector<verify::CheckResult> checks;

  bool ok() const { return verify::all_passed(checks); }
};

// Resolves, writes and checks. If a check fails or anything throws, the output stays as it was.
BuildResult build(const Manifest& manifest, const BuildOptions& options);

}  // namespace pack::assemble
