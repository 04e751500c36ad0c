#include "profile/model/names.h"

#include <cctype>

namespace pack::profile {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The length of the token that starts `text`. The signs of an operator are no brackets.
size_t token_length(std::string_view text) {
  for (const std::string_view token :
       {"operator<=>", "operator<<=", "operator>>=", "operator<<", "operator>>",
        "operator<=", "operator>=", "operator<", "operator>", "->"}) {
    if (text.starts_with(token)) return token.size();
  }
  size_t length = 1;
  while (is_in_word(text[0]) && length < text.size() && is_in_word(text[length])) ++length;
  return length;
}

}  // namespace

std::string without_clone_marks(std::string name) {
  for (const std::string_view mark :
       {".constprop.", ".isra.", ".part.", ".specialized.", ".cold."}) {
    const size_t at = name.find(mark);
    if (at != std::string::npos &&
        std::isdigit(static_cast<unsigned char>(name[at + mark.size()])) != 0)
      name.resize(at);
  }
  if (name.ends_with(".cold")) name.resize(name.size() - 5);
  return name;
}

std::string without_arguments(std::string_view name) {
  std::string plain;
  size_t depth = 0;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view token = rest.substr(0, token_length(rest));
    rest.remove_prefix(token.size());
    if (token == "<" && (depth > 0 || !(plain.empty() || plain.ends_with("::")))) {
      if (depth++ == 0 && plain.ends_with(' ')) plain.pop_back();
    } else if (token == ">" && depth > 0) {
      --depth;
    } else if (depth == 0) {
      plain += token;
    }
  }
  return depth == 0 ? plain : std::string(name);
}

}  // namespace pack::profile
