#include "kconfig/kconfig_files.h"

#include <algorithm>
#include <set>

namespace pack::kconfig {
namespace {

using Clause = KconfigFiles::Clause;
using Definition = KconfigFiles::Definition;

size_t indentation_of(std::string_view line) {
  size_t column = 0;
  for (const char c : line.substr(0, line.find_first_not_of(" \t"))) {
    column = c == '\t' ? column / 8 * 8 + 8 : column + 1;
  }
  return column;
}

class Reader {
 public:
  Reader(KconfigFiles& into, const fs::path& tree, const std::string& source_arch)
      : into_(into), tree_(tree), source_arch_(source_arch) {}

  void read(const std::string& file) {
    if (!is_file(tree_ / file) || !open_files_.insert(file).second) return;
    const Bytes text = read_file(tree_ / file);
    const std::vector<std::string_view> lines = split(text.view(), '\n');
    for (size_t i = 0; i < lines.size(); ++i) {
      const Origin origin{file, static_cast<int>(i + 1)};
      std::string line(lines[i]);
      while (line.ends_with('\\') && i + 1 < lines.size()) {
        line.replace(line.size() - 1, 1, lines[++i]);
      }
      const Strings tokens = kconfig_tokens(line);
      if (tokens.empty()) continue;
      if (tokens[0] == "help" || tokens[0] == "---help---") {
        i = last_line_of_help(lines, i);
      } else {
        take(tokens, origin);
      }
    }
    open_files_.erase(file);
  }

 private:
  // Help ends before the first line that is indented less than its own first line.
  static size_t last_line_of_help(const std::vector<std::string_view>& lines, size_t at) {
    for (size_t depth = 0; at + 1 < lines.size(); ++at) {
      if (trim(lines[at + 1]).empty()) continue;
      const size_t indentation = indentation_of(lines[at + 1]);
      if (indentation == 0 || indentation < depth) break;
      if (depth == 0) depth = indentation;
    }
    return at;
  }

  void take(const Strings& tokens, const Origin& origin) {
    const std::string& keyword = tokens[0];
    const auto after = [&](const char* word) {
      const auto at = std::ranges::find(tokens, word);
      return Clause{KconfigExpression({at == tokens.end() ? at : at + 1, tokens.end()}), origin};
    };
    if ((keyword == "config" || keyword == "menuconfig") && tokens.size() > 1) {
      option_ = tokens[1];
      current_ = &into_.definitions[option_].emplace_back(inherit(origin));
    } else if (keyword == "if" || keyword == "menu" || keyword == "choice") {
      current_ = &blocks_.emplace_back(inherit(origin));
      if (keyword == "if") current_->depends.push_back(after("if"));
      if (keyword == "choice") current_->choice = ++choices_;
    } else if (keyword.starts_with("end") && !blocks_.empty()) {
      blocks_.pop_back();
      current_ = nullptr;
    } else if (keyword == "source") {
      current_ = nullptr;
      std::string file = replace_all(join({tokens.begin() + 1, tokens.end()}, ""), "\"", "");
      for (const char* macro : {"$(SRCARCH)", "$SRCARCH"}) {
        file = replace_all(file, macro, source_arch_);
      }
      read(file);
    } else if (keyword == "comment" || current_ == nullptr) {
      current_ = nullptr;
    } else if (keyword == "depends") {
      current_->depends.push_back(after("on"));
    } else if (keyword == "visible") {
      current_->prompt_needs.push_back(after("if"));
    } else if (keyword == "select" && tokens.size() > 1) {
      into_.selections.push_back({tokens[1], option_, after("if")});
    } else if (has({"bool", "tristate", "int", "hex", "string", "prompt"}, keyword)) {
      current_->is_bool |= keyword == "bool";
      current_->has_prompt |= tokens.size() > 1;
      current_->prompt_needs.push_back(after("if"));
    }
  }

  Definition inherit(const Origin& origin) const {
    if (blocks_.empty()) return {origin};
    const Definition& block = blocks_.back();
    return {origin, block.depends, false, block.prompt_needs, false, block.choice};
  }

  KconfigFiles& into_;
  const fs::path& tree_;
  const std::string& source_arch_;
  std::set<std::string> open_files_;
  std::vector<Definition> blocks_;
  // The entry or block that attributes belong to.
  Definition* current_ = nullptr;
  std::string option_;
  size_t choices_ = 0;
};

}  // namespace

KconfigFiles::KconfigFiles(const fs::path& tree, const std::string& source_arch) {
  Reader(*this, tree, source_arch).read("Kconfig");
}

}  // namespace pack::kconfig
