#pragma once

#include "symbols/find/needs.h"

namespace pack::symbols {

struct Collected {
  struct Row {
    SymbolNeed need;
    // Empty if it is missing.
    std::string key{};
    // Then why, and what to do.
    std::string cause{};
    std::string cure{};
  };

  std::vector<Row> rows;
  Items items;
};

// What one bundle has of these needs, with a kernel's names but not its DWARF.
Items items_in(const std::vector<SymbolNeed>& needs, const Bundle& bundle);

// Finds each need in `bundles`, and on this host where they lack it. Programs are cut down to
// `programs` and kernels to `kernels`.
Collected collect(const std::vector<SymbolNeed>& needs, const std::vector<Bundle>& bundles,
                  Holds programs, Holds kernels);

}  // namespace pack::symbols
