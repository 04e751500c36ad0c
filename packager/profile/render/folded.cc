#include <fmt/core.h>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {

namespace {

// The format has no way to quote anything.
std::string as_frame(const std::string& name) {
  // Rust's array types hold the separator.
  std::string frame = replace_all(trim(printable(name)), ";", ":");
  // A number after a blank would be read as a count, and a line after `# ` as a comment.
  const size_t blank = frame.find_last_not_of("0123456789.");
  if (blank != std::string::npos && frame[blank] == ' ') frame[blank] = '_';
  if (frame.starts_with("# ")) frame[1] = '_';
  return frame.empty() ? "[unnamed]" : frame;
}

}  // namespace

std::string folded_stacks(const Summary& summary) {
  Strings names;
  for (const Profile::Function& function : summary.functions)
    names.push_back(as_frame(function.name));
  // Functions of one name in different files share a line.
  std::map<std::string, Counts> lines;
  std::string line;
  for (const auto& [stack, counts] : summary.stacks) {
    line.clear();
    for (const uint32_t function : stack) line.append(names[function]).push_back(';');
    line.back() = ' ';
    lines[line] += counts;
  }
  // Waits count in microseconds.
  const auto number = [&](uint64_t count) {
    return summary.profile.view == View::cpu ? count : (count + 500) / 1000;
  };
  std::string text;
  while (!lines.empty()) {
    const auto entry = lines.extract(lines.begin());
    text += entry.key();
    if (summary.is_comparison())
      text += fmt::format("{} ", number(summary.count_before(entry.mapped())));
    text += fmt::format("{}\n", number(summary.count(entry.mapped())));
  }
  return text;
}

}  // namespace pack::profile
