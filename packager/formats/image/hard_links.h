#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "formats/image/tree.h"

namespace pack::inline formats {

// Lets a loop over names deal with each file once, however many hard links it has.
class SeenFiles {
 public:
  // Whether no other name of this file has come by before, with the same `topic`.
  bool is_new(const Entry& entry, const std::string& topic = "") {
    return entry.link_group == 0 || seen_.emplace(entry.link_group, topic).second;
  }

 private:
  std::set<std::pair<uint64_t, std::string>> seen_;
};

// The names of each file that has hard links, by its `link_group`.
std::map<uint64_t, Strings> hard_links_of(const Tree& tree);

}  // namespace pack::inline formats
