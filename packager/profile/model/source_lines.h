#pragma once

#include "base/files.h"
#include "profile/model/profile.h"

namespace pack::profile {

// A function's samples, by its lines.
struct FunctionLines {
  struct Line {
    // Empty for the code that DWARF gives no line.
    std::string file;
    uint32_t number = 0;
    // Those that fell on the line, and those that fell on it or in what it calls or inlines.
    Amount self{};
    Amount total{};
    std::optional<std::string> text{};
  };

  Profile::Function function;
  Amount self{};
  Amount total{};
  // In the order of the source.
  std::vector<Line> lines{};
  // For each recorded file whose text was found, where.
  std::map<std::string, fs::path> texts_from{};
};

// The functions that `typed` names, the heaviest first. Where none has just that name, it may lack
// outer scopes and template arguments. It fails if there is none, or none has lines.
std::vector<FunctionLines> lines_of(const Profile& profile, const std::string& typed);

struct SourcePlaces {
  std::vector<fs::path> folders{};
  // Also look at the path that the compiler saw.
  bool use_host = false;
};
// Gives the lines their text, where a file is at hand that can be the one that was compiled.
void add_source_text(FunctionLines& function, const SourcePlaces& places);

}  // namespace pack::profile
