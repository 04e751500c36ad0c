#include "fetch/sysroot.h"

#include <algorithm>

namespace pack::fetch {
namespace {

// Debian names a library's package after its soname: libssl3, zlib1g.
bool holds_libraries(const std::string& package) {
  return (package.starts_with("lib") || package.starts_with("zlib") || package == "musl") &&
         !package.ends_with("-common") && !package.ends_with("-data") &&
         !package.ends_with("-perl") && !package.ends_with("-dev") && !package.ends_with("-bin");
}

}  // namespace

const Root& Sysroot::open(size_t index) {
  if (index < opened_.size()) return opened_[index];
  for (const Source& dependency : sources_.dependencies(places_[index])) {
    const auto same_package = [&](const Source& place) {
      return place.location.substr(0, place.location.find('=')) == dependency.location;
    };
    if (holds_libraries(dependency.location) && std::ranges::none_of(places_, same_package)) {
      places_.push_back(dependency);
    }
  }
  return opened_.emplace_back(sources_.root(places_[index]));
}

bool Sysroot::search(const Visit& visit, size_t most_roots) {
  // Opening a place may add more.
  for (size_t i = 0; i < std::min(most_roots, places_.size()); ++i) {
    if (visit(open(i))) return true;
  }
  return false;
}

std::string Sysroot::describe() const {
  Strings names;
  for (size_t i = 0; i < named_; ++i) names.push_back(places_[i].str());
  return join(names, ", ");
}

}  // namespace pack::fetch
