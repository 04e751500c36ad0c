#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"

// Copies of /proc/kallsyms and /proc/modules, which hold for one boot.

namespace pack::inline formats {

struct ListedModule {
  std::string name;
  uint64_t start = 0;
  // Since Linux 6.4 this counts data that lies elsewhere, so the ranges of a list overlap.
  uint64_t size = 0;
};

// The text of either, which may have been compressed or saved by an editor.
std::string read_boot_file(const fs::path& file);
// Fails if it is something else, or if its addresses are hidden.
std::vector<ListedModule> read_module_list(const fs::path& file);

constexpr const char* kReadAsRoot = "read it as root in the guest, or take what pack-record saves";

}  // namespace pack::inline formats
