#pragma once

#include <vector>

#include "names/kernel_names.h"
#include "report/filter.h"
#include "report/profile.h"

namespace pack {

// What lies beside a recording has its name and one of these endings.
constexpr const char* kKallsymsEnding = ".kallsyms";
constexpr const char* kModulesEnding = ".modules";
constexpr const char* kJitFolderEnding = ".jit";

// Where names may come from.
struct NameSources {
  std::vector<const Bundle*> bundles{};
  // This host's files, where their build ids match.
  bool use_host = false;
  BootFiles boot{};
  std::vector<const Bundle*> guest_bundles{};
  BootFiles guest_boot{};
  // The folders that may hold perf-PID.map files.
  std::vector<fs::path> jit_folders{};
  bool with_inlined = true;

  // Takes what `pack-record` saved beside the recording at `path`, unless it is known already.
  void add_files_beside(const fs::path& path, const Recording& recording);
};

Profile make_profile(const Recording& recording, const NameSources& sources,
                     const FilterOptions& filter);

}  // namespace pack
