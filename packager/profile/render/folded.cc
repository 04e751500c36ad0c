#include <fmt/core.h>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {

std::string folded_stacks(const Summary& summary) {
  Strings names;
  for (const Profile::Function& function : summary.functions) {
    // The format has no way to quote its separator, which Rust's array types hold.
    names.push_back(replace_all(printable(function.name), ";", ":"));
  }
  // Functions of one name in different files share a line.
  std::map<std::string, Counts> lines;
  std::string line;
  for (const auto& [stack, counts] : summary.stacks) {
    line.clear();
    for (const uint32_t function : stack) line.append(names[function]).push_back(';');
    line.back() = ' ';
    lines[line] += counts;
  }
  std::string text;
  while (!lines.empty()) {
    const auto entry = lines.extract(lines.begin());
    text += entry.key();
    if (summary.is_comparison()) text += fmt::format("{} ", entry.mapped().samples_before);
    text += fmt::format("{}\n", entry.mapped().samples);
  }
  return text;
}

}  // namespace pack::profile
