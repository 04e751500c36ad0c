#pragma once

#include <vector>

#include "profile/model/filter.h"
#include "profile/model/profile.h"
#include "symbols/lookup/kernel_names.h"

namespace pack::profile {

// What lies beside a recording has its name and one of these endings.
constexpr const char* kKallsymsEnding = ".kallsyms";
constexpr const char* kModulesEnding = ".modules";
constexpr const char* kJitFolderEnding = ".jit";
constexpr const char* kSymbolsEnding = ".symbols.tar.zst";

// Where names may come from.
struct NameSources {
  std::vector<const symbols::Bundle*> bundles{};
  // This host's files, where they are the ones that ran.
  bool use_host = false;
  // A bundle's file is trusted by its path alone.
  bool by_path = false;
  symbols::BootFiles boot{};
  std::vector<const symbols::Bundle*> guest_bundles{};
  symbols::BootFiles guest_boot{};
  // The folders that may hold perf-PID.map files.
  std::vector<fs::path> jit_folders{};
  bool with_inlined = true;
  // It is among `bundles` too.
  std::shared_ptr<const symbols::Bundle> bundle_beside{};

  // Takes what `pack-record` or `pack profile` saved beside the recording at `path`, unless it is
  // known already.
  void add_files_beside(const fs::path& path, const Recording& recording);
};

Profile make_profile(const Recording& recording, const NameSources& sources,
                     const FilterOptions& filter);

}  // namespace pack::profile
