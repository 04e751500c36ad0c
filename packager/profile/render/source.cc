#include <fmt/core.h>

#include "base/text.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

// By its last part, unless another file of the function has the same.
std::string place_of(const FunctionLines& function, const FunctionLines::Line& line) {
  if (line.file.empty()) return "(no line)";
  const std::string name = fs::path(line.file).filename();
  const bool is_clear = std::ranges::all_of(function.lines, [&](const FunctionLines::Line& other) {
    return other.file == line.file || fs::path(other.file).filename() != name;
  });
  return fmt::format("{}:{}", printable(is_clear ? name : line.file), line.number);
}

std::string files_of(const FunctionLines& function) {
  Strings lines;
  for (const FunctionLines::Line& line : function.lines) {
    if (line.file.empty()) continue;
    const auto found = function.texts_from.find(line.file);
    const std::string text = found == function.texts_from.end()
                                 ? ", whose text --source-dir would add"
                             : found->second == line.file ? ""
                                                          : ", as in " + found->second.native();
    add_once(lines, printable("From " + line.file + text) + "\n");
  }
  return join(lines, "");
}

}  // namespace

std::string source_report(const Summary& summary, const std::vector<FunctionLines>& functions) {
  const auto share = [&](const Amount& part) { return percent(part.weight, summary.total.weight); };
  std::string text = summary.headline() + "\n";
  for (const FunctionLines& one : functions) {
    text += fmt::format("\n{} in {} has {:.2f}% of all itself, and {:.2f}% with its callees.\n{}",
                        printable(one.function.name), printable(one.function.object),
                        share(one.self), share(one.total), files_of(one));
    Strings places;
    for (const FunctionLines::Line& line : one.lines) places.push_back(place_of(one, line));
    const size_t width = std::ranges::max(places, {}, &std::string::size).size();
    text += fmt::format("{:>8} {:>8}  line\n", "self", "total");
    for (size_t i = 0; i < places.size(); ++i) {
      const FunctionLines::Line& line = one.lines[i];
      text += fmt::format("{:7.2f}% {:7.2f}%  {}", share(line.self), share(line.total), places[i]);
      if (line.text) {
        text += std::string(width + 2 - places[i].size(), ' ') +
                printable(replace_all(*line.text, "\t", "    "));
      }
      text += "\n";
    }
  }
  return text;
}

}  // namespace pack::profile
