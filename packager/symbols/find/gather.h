#pragma once

#include "fetch/sources.h"
#include "symbols/bundle/item.h"

namespace pack::symbols {

struct GatherOptions {
  // Programs, libraries, modules, debug files, kernels and their lists of names; bundles; and
  // directories, tarballs and packages, all of whose ELF files and kernels are taken.
  std::vector<fetch::Source> files;
  // Where debug files are sought, besides beside their programs.
  std::vector<fetch::Source> search;
  // What the one file is called in the guest.
  std::string path;
  // Of the kernel whose System.map or kallsyms comes without it.
  std::string build_id;
  Holds level = Holds::full;
  // The bundle that they go into, which may have their dwz files already.
  fs::path target{};
};

// What `pack symbols add` is to store.
Items gather(const GatherOptions& options, fetch::Sources& sources);

}  // namespace pack::symbols
