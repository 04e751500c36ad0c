#pragma once

#include <set>
#include <string>

#include "base/json.h"
#include "verify/checks/checks.h"

// build.json: what went into a build, and what `verify` needs to know of it.

namespace pack::verify {

constexpr const char* kRecordName = "build.json";
constexpr const char* kKernelName = "kernel";
constexpr const char* kKernelConfigName = "kernel.config";
constexpr const char* kBundleName = "symbols";
constexpr const char* kModulesName = "modules";
constexpr const char* kCommandLineName = "cmdline";

struct BuildRecord {
  static constexpr unsigned kVersion = 1;

  std::string name;
  Arch arch = Arch::x86_64;
  Strings features;
  std::string format;
  // Of a disk: the one that has the files.
  unsigned partition = 0;
  std::string compression;
  std::string image_file;
  uint64_t image_size = 0;
  std::string image_sha256;
  std::string init;
  bool has_kernel = false;
  bool has_kernel_config = false;
  Strings required_capabilities;
  SizeLimits limits;
  Strings allowed_failures;
  // In the file, its paths start at the build directory.
  BootSettings boot;
  std::set<ImagePath> tool_files;
  // Each entry's origin is relative to the manifest's directory.
  Expectation contents;

  static BuildRecord read(const fs::path& directory);
};

// The fields that `pack ls --json` and build.json have in common.
Json entry_to_json(const ImagePath& path, const Entry& entry);

}  // namespace pack::verify
