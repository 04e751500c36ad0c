#include "formats/image/hard_links.h"

namespace pack::inline formats {

std::map<uint64_t, Strings> hard_links_of(const Tree& tree) {
  std::map<uint64_t, Strings> names;
  for (const auto& [path, entry] : tree) {
    if (entry.link_group != 0) names[entry.link_group].push_back(path.str());
  }
  return names;
}

}  // namespace pack::inline formats
