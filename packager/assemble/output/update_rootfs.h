#pragma once

#include <vector>

#include "verify/checks/checks.h"

namespace pack::assemble {

// The arguments of OpenHCL's update-rootfs.py, and two of our own.
struct UpdateRootfsOptions {
  std::string program;
  std::string output;
  Arch arch = Arch::x86_64;
  std::string package_root;
  std::string kernel_modules;
  std::string kernel_metadata;
  std::string build_info;
  Strings rootfs_configs;
  Strings directories;
  Strings layers;
  bool with_perf_tools = false;
  std::string symbols;
};

// Writes the image unless a check fails. The script checks nothing, so only what would keep
// OpenHCL from starting, or perf from working, is a failure. The other checks warn.
std::vector<verify::CheckResult> update_rootfs(const UpdateRootfsOptions& options);

}  // namespace pack::assemble
