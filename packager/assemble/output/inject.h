#pragma once

#include <memory>

#include "assemble/output/build.h"

namespace pack::assemble {

struct InjectOptions {
  std::string image;
  std::string platform;
  ReadLimits limits;
  std::optional<Arch> arch;
  std::optional<OutputFormat> format;
  std::optional<Compression> compression;
  std::string kernel;
  std::string kernel_config;
  Strings search;
  std::string init;
  fetch::DebugPackageSearch debug_packages;
};

// What a manifest is for `pack inject` before the image is known.
Manifest injection_manifest(const Strings& features);

// Reads the image, and completes the manifest and the build's options from it.
std::unique_ptr<Original> prepare_injection(const InjectOptions& wishes, Manifest& manifest,
                                            BuildOptions& options);

// How many of the image's own programs and libraries the bundle can name.
struct NameCount {
  size_t programs = 0;
  size_t named_programs = 0;
  size_t libraries = 0;
  size_t named_libraries = 0;
  Strings unnamed;
};
NameCount count_names(const Resolved& resolved);

}  // namespace pack::assemble
