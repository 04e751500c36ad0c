#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "fetch/sources.h"

namespace pack::fetch {

// The places where libraries are looked for. An `apt:` package brings the library packages that
// it depends on, but each is fetched only if a search gets that far.
class Sysroot {
 public:
  Sysroot(Sources& sources, std::vector<Source> places)
      : sources_(sources), places_(std::move(places)), named_(places_.size()) {}

  // Tries each root in turn, until `search` returns true.
  bool search(const std::function<bool(const Root&)>& search);
  // The same, without the dependencies.
  bool search_named(const std::function<bool(const Root&)>& search);
  std::string describe() const;

 private:
  const Root& open(size_t index);

  Sources& sources_;
  std::vector<Source> places_;
  size_t named_;
  std::vector<Root> opened_;
};

}  // namespace pack::fetch
