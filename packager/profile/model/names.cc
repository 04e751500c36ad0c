#include "profile/model/names.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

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

// Where the group ends that the parenthesis at `open` starts, or npos.
size_t end_of_group(std::string_view text, size_t open) {
  for (size_t at = open, depth = 0; at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return at + 1;
  }
  return std::string_view::npos;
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

std::string without_arguments(std::string_view name, std::string_view filler) {
  std::string plain;
  size_t depth = 0;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view token = rest.substr(0, token_length(rest));
    rest.remove_prefix(token.size());
    if (token == "<" && (depth > 0 || !(plain.empty() || plain.ends_with("::")))) {
      if (depth == 0 && plain.ends_with(' ')) plain.pop_back();
      if (depth++ == 0) plain += filler;
    } else if (token == ">" && depth > 0) {
      --depth;
    } else if (depth == 0) {
      plain += token;
    }
  }
  return depth == 0 ? plain : std::string(name);
}

std::string with_plain_lambdas(std::string name) {
  // The demangler writes {lambda(int)#2}, gcc <lambda(int)>, and we {lambda at 31}.
  for (size_t at = 1; (at = name.find("lambda", at)) != std::string::npos; ++at) {
    const std::string_view rest = std::string_view(name).substr(at - 1);
    const bool has_parameters = rest.starts_with("{lambda(") || rest.starts_with("<lambda(");
    if (!has_parameters && !rest.starts_with("{lambda at ")) continue;
    const size_t end =
        rest.find(rest[0] == '{' ? '}' : '>', has_parameters ? end_of_group(rest, 7) : 0);
    if (end != std::string_view::npos) name.replace(at - 1, end + 1, "{lambda}");
  }
  // clang numbers them through the whole file.
  for (size_t at = 0; (at = name.find("$_", at)) != std::string::npos; ++at) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at + 2), name.size());
    if (end > at + 2 && (at == 0 || !is_in_word(name[at - 1])))
      name.replace(at, end - at, "{lambda}");
  }
  return name;
}

std::string spelling_key(std::string name) {
  if (name.find_first_of("<{[") == std::string::npos) return name;
  constexpr auto kTypes = std::to_array<std::array<std::string_view, 2>>(
      {{"long long unsigned int", "unsigned long long"},
       {"long unsigned int", "unsigned long"},
       {"short unsigned int", "unsigned short"},
       {"long int", "long"},
       {"short int", "short"},
       {"[abi:cxx11]", ""},
       {") const::", ")::"},
       {") mutable::", ")::"}});
  for (const auto& [long_form, short_form] : kTypes)
    name = replace_all(name, long_form, short_form);
  std::string key;
  // `const T` is `T const`, so only their number counts.
  std::string consts;
  for (std::string_view rest = name; !rest.empty();) {
    // Only the demangler gives the parameters of the function around a lambda.
    const size_t end = rest[0] == '(' ? end_of_group(rest, 0) : rest.size();
    if (end < rest.size() && rest.substr(end).starts_with("::")) rest.remove_prefix(end);
    const std::string_view token = rest.substr(0, token_length(rest));
    rest.remove_prefix(token.size());
    if (token == "const") {
      consts += '!';
    } else if (std::isdigit(static_cast<unsigned char>(token[0])) != 0) {
      key += token.substr(0, token.find_last_not_of("ul") + 1);
    } else if (token != " ") {
      key += token;
    }
  }
  return key + consts;
}

bool is_runtime(std::string_view object) {
  return std::ranges::any_of(
      std::array{"libc.so", "libc-", "libpthread", "libstdc++", "libc++", "ld-", "[vdso"},
      [&](const char* start) { return object.starts_with(start); });
}

}  // namespace pack::profile
