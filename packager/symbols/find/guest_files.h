#pragma once

#include <optional>
#include <string>

#include "symbols/bundle/bundle.h"

namespace pack::symbols {

// What is known of one boot of a guest.
struct GuestBoot {
  // Copies of its /proc/kallsyms and /proc/modules; either may be absent.
  std::string kallsyms;
  std::string modules;
  // A build id or a release, where the bundle has several kernels.
  std::string kernel;
  bool had_no_kaslr = false;
};

// What `perf kvm` needs in order to name that boot's addresses, and no others.
struct GuestFiles {
  std::string kallsyms;
  std::string modules;
  // The kernel's key, if its vmlinux would give the same names.
  std::optional<std::string> vmlinux;
};

// The key of the kernel with that build id or release, or of the only one; nothing if it has none.
std::optional<std::string> pick_kernel(const Bundle& bundle, const std::string& choice);

// Fails where the addresses cannot be known, or the files are not of one boot of this kernel.
GuestFiles guest_files(const Bundle& bundle, const GuestBoot& boot);

}  // namespace pack::symbols
