#include "profile/model/source_lines.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/model/names.h"

namespace pack::profile {
namespace {

// "push_back" of "std::vector<int>::push_back.cold".
std::string bare_name(const std::string& name) {
  const std::string plain = without_arguments(without_clone_marks(name));
  const size_t scope = plain.rfind("::");
  return scope == std::string::npos ? plain : plain.substr(scope + 2);
}

// By the index of a function. A clone is the function that the programmer wrote.
std::vector<bool> functions_called(const Profile& profile, const std::string& typed) {
  std::vector<bool> is_sampled(profile.functions.size());
  std::vector<bool> was_seen(profile.stacks.size());
  for (const Profile::Sample& sample : profile.samples) {
    if (was_seen[sample.stack]) continue;
    was_seen[sample.stack] = true;
    for (const uint32_t frame : profile.stacks[sample.stack]) {
      is_sampled[profile.frames[frame].function] = true;
    }
  }
  std::vector<bool> is_exact(is_sampled.size());
  std::vector<bool> is_close(is_sampled.size());
  std::set<std::string> names;
  for (size_t i = 0; i < is_sampled.size(); ++i) {
    if (!is_sampled[i]) continue;
    const std::string name = without_clone_marks(profile.functions[i].name);
    const std::string plain = without_arguments(name);
    is_exact[i] = name == typed || profile.functions[i].name == typed;
    is_close[i] = ("::" + plain).ends_with("::" + typed) || name.ends_with("::" + typed);
    names.insert({plain, bare_name(name)});
  }
  if (std::ranges::count(is_exact, true) > 0) return is_exact;
  if (std::ranges::count(is_close, true) > 0) return is_close;
  const std::string hint = did_you_mean(typed, Strings(names.begin(), names.end()));
  fail("no-samples", "--source: no stack of {} has a function `{}`{}", profile.name, typed,
       hint.empty() ? "\n  the report without --source lists those that there are" : hint);
}

// The path under a folder that ends most like the recorded one, and how many parts they share.
std::pair<fs::path, size_t> find_file(const fs::path& recorded, const SourcePlaces& places) {
  std::vector<fs::path> parts;
  for (const fs::path& part : recorded.lexically_normal().relative_path()) {
    if (part != "..") parts.push_back(part);
  }
  for (size_t first = 0; first < parts.size(); ++first) {
    for (fs::path path : places.folders) {
      for (size_t i = first; i < parts.size(); ++i) path /= parts[i];
      if (is_file(path)) return {path, parts.size() - first};
    }
  }
  if (places.use_host && recorded.is_absolute() && is_file(recorded)) return {recorded, SIZE_MAX};
  return {};
}

void add_text_of_file(FunctionLines& function, const std::string& file,
                      const SourcePlaces& places) {
  const auto [path, shared_parts] = find_file(file, places);
  if (path.empty()) return;
  const Bytes bytes = read_file(path);
  const std::vector<std::string_view> text = split(bytes.view(), '\n');
  const size_t length = text.size() - (!text.empty() && text.back().empty() ? 1 : 0);
  // Many files are called util.c.
  const std::string name = bare_name(function.function.name);
  const std::string_view word = std::string_view(name).substr(name.rfind('.') + 1);
  if (shared_parts == 1 && !word.starts_with("operator") && !contains(bytes.view(), word)) {
    warn("file-not-used", "{} does not mention `{}`, so it is not taken for {}", path.native(),
         word, file);
    return;
  }
  for (const FunctionLines::Line& line : function.lines) {
    if (line.file != file || line.number <= length) continue;
    warn("file-not-used",
         "{} has no line {}, so it is not what was compiled\n  give --source-dir the sources of "
         "that build",
         path.native(), line.number);
    return;
  }
  function.texts_from[file] = path;
  for (FunctionLines::Line& line : function.lines) {
    if (line.file != file) continue;
    const std::string_view whole = text[line.number - 1];
    line.text = whole.substr(0, whole.find_last_not_of(" \t\r") + 1);
  }
}

}  // namespace

std::vector<FunctionLines> lines_of(const Profile& profile, const std::string& typed) {
  const std::vector<bool> is_wanted = functions_called(profile, typed);
  std::vector<Amount> amounts(profile.stacks.size());
  for (const Profile::Sample& sample : profile.samples) amounts[sample.stack] += {1, sample.weight};

  struct Sums {
    Amount self;
    Amount total;
    size_t last_stack = SIZE_MAX;
  };
  struct Tally {
    Profile::Function function;
    Sums sums;
    std::map<std::pair<std::string, uint32_t>, Sums> lines;
  };
  std::map<std::pair<std::string, std::string>, Tally> tallies;
  for (size_t stack = 0; stack < amounts.size(); ++stack) {
    for (const uint32_t& index : profile.stacks[stack]) {
      const Profile::Frame& frame = profile.frames[index];
      if (amounts[stack].samples == 0 || !is_wanted[frame.function]) continue;
      Profile::Function function = profile.functions[frame.function];
      function.name = without_clone_marks(function.name);
      Tally& tally = tallies[{function.name, function.object}];
      tally.function = function;
      const std::string file = frame.line > 0 ? profile.files[frame.file] : "";
      for (Sums* sums : {&tally.sums, &tally.lines[{file, file.empty() ? 0 : frame.line}]}) {
        if (&index == &profile.stacks[stack].back()) sums->self += amounts[stack];
        // A recursive call counts once.
        if (std::exchange(sums->last_stack, stack) != stack) sums->total += amounts[stack];
      }
    }
  }

  std::vector<FunctionLines> found;
  for (const auto& [key, tally] : tallies) {
    found.push_back({tally.function, tally.sums.self, tally.sums.total});
    for (const auto& [place, sums] : tally.lines) {
      found.back().lines.push_back({place.first, place.second, sums.self, sums.total});
    }
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const FunctionLines& one) { return one.total.weight; });
  if (std::ranges::all_of(found, [](const auto& one) { return one.lines.back().file.empty(); })) {
    const Profile::Function& function = found[0].function;
    fail("no-lines", "--source: there are no lines for `{}` in {}\n  {}", function.name,
         function.object,
         function.kind == FrameKind::user
             ? "compile it with -g, or add its debug file with `pack symbols add`"
             : "build with `kernel.debug` and `symbols: {kernel: full}`, or add a vmlinux or "
               "module that has DWARF with `pack symbols add`");
  }
  return found;
}

void add_source_text(FunctionLines& function, const SourcePlaces& places) {
  Strings files;
  for (const FunctionLines::Line& line : function.lines) add_once(files, line.file);
  for (const std::string& file : files) {
    try {
      add_text_of_file(function, file, places);
    } catch (const Error& error) {
      warn("file-not-used", "{}", error.what());
    }
  }
}

}  // namespace pack::profile
