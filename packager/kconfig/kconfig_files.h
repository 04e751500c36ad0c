#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "kconfig/kconfig_expression.h"

namespace pack::kconfig {

// What a kernel tree's Kconfig files say of each option. kconfig itself drops an option without a
// word, so this is read to tell why. It decides nothing.
class KconfigFiles {
 public:
  struct Clause {
    KconfigExpression expression;
    Origin origin;
  };
  // One `config` entry, with what it inherits from the blocks around it.
  struct Definition {
    Origin origin;
    std::vector<Clause> depends{};
    bool has_prompt = false;
    // Where these do not hold, it keeps its default.
    std::vector<Clause> prompt_needs{};
    bool is_bool = false;
    // Members of one choice have the same number, from 1 up.
    size_t choice = 0;
  };
  struct Selection {
    std::string option;
    std::string by;
    Clause condition;
  };

  // `source_arch` is the folder under arch/.
  KconfigFiles(const fs::path& tree, const std::string& source_arch);

  std::map<std::string, std::vector<Definition>> definitions;
  std::vector<Selection> selections;
};

}  // namespace pack::kconfig
