#pragma once

#include <vector>

#include "checks/checks.h"

namespace pack {

// The arguments of OpenHCL's update-rootfs.py, and two of our own.
struct UpdateRootfsOptions {
  std::string program;
  fs::path output;
  Arch arch = Arch::x86_64;
  std::string package_root;
  std::string kernel_modules;
  std::string kernel_metadata;
  std::string build_info;
  Strings rootfs_configs;
  Strings directories;
  Strings layers;
  bool with_perf_tools = false;
  fs::path symbols;
};

// Writes the image unless a check fails. As the script checks nothing, only the checks that are
// about perf can fail; the others warn.
std::vector<CheckResult> update_rootfs(const UpdateRootfsOptions& options);

}  // namespace pack
