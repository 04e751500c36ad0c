#pragma once

#include "assemble/output/build.h"
#include "cli/command.h"

namespace pack::cli {

// The flags that `build` and `inject` share, and how both end.
struct BuildFlags {
  std::string output;
  Strings named_features;
  // Those that stand for a feature: --with-NAME or --NAME.
  Strings feature_flags;
  Strings resources;
  Strings tools;
  Strings allowed;
  std::string arch;
  std::string compression;
  std::string format;
  std::string jobs;
  assemble::BuildOptions options;

  Parameters after(const Parameters& own);
  Strings features() const;
  std::optional<Compression> chosen_compression() const;
  std::optional<assemble::OutputFormat> chosen_format() const;
  // Takes --jobs, and keeps a reader of the log that goes away from ending the command.
  void start() const;
  void apply_to(assemble::Manifest& manifest) const;
  // Warns where -o or --compression will not do what it seems to.
  void check_output(assemble::OutputFormat written) const;
};

// Prints the result of a build, and returns the exit status. With --json, `more` is added to it.
int show_build(const assemble::BuildResult& result, const assemble::BuildOptions& options,
               const Json& more = Json::object());

}  // namespace pack::cli
