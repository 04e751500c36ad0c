#pragma once

#include <functional>
#include <vector>

#include "fetch/sources.h"

namespace pack::fetch {

// The places where libraries are looked for. An `apt:` package brings the library packages that
// it depends on, but each is fetched only if a search gets that far.
class Sysroot {
 public:
  Sysroot(Sources& sources, std::vector<Source> places)
      : sources_(sources), places_(std::move(places)), named_(places_.size()) {}

  using Visit = std::function<bool(const Root&)>;
  // Tries each root in turn, until `visit` returns true.
  bool search(const Visit& visit, size_t most_roots = SIZE_MAX);
  // The same, without the dependencies.
  bool search_named(const Visit& visit) { return search(visit, named_); }
  std::string describe() const;

 private:
  const Root& open(size_t index);

  Sources& sources_;
  std::vector<Source> places_;
  size_t named_;
  std::vector<Root> opened_;
};

}  // namespace pack::fetch
