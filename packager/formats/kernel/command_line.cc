#include "formats/kernel/command_line.h"

#include <cctype>

namespace pack::inline formats {

Strings command_line_words(std::string_view line) {
  Strings found(1);
  bool is_quoted = false;
  for (const char letter : line) {
    if (letter == '"') is_quoted = !is_quoted;
    if (is_quoted || std::isspace(static_cast<unsigned char>(letter)) == 0) {
      found.back() += letter;
    } else {
      found.emplace_back();
    }
  }
  std::erase(found, "");
  return found;
}

std::string parameter_name(std::string_view word) {
  return replace_all(word.substr(0, word.find('=')), "\"", "");
}

std::optional<std::string> parameter_value(std::string_view line, std::string_view name) {
  std::optional<std::string> value;
  for (const std::string& word : command_line_words(line)) {
    if (word == "--") break;
    const size_t equals = word.find('=');
    if (equals != std::string::npos && parameter_name(word) == name) {
      value = replace_all(word.substr(equals + 1), "\"", "");
    }
  }
  return value;
}

}  // namespace pack::inline formats
