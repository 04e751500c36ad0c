#include "kconfig/kconfig_expression.h"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace pack::kconfig {
namespace {

using Tokens = std::span<const std::string>;

bool is_word_character(char c) {
  return c == '_' || c == '-' || std::isalnum(static_cast<unsigned char>(c)) != 0;
}

size_t token_length(std::string_view text) {
  size_t end = 1;
  if (text.starts_with("$(")) {
    for (int depth = 0; end < text.size();) {
      const char c = text[end++];
      if (c == '(') ++depth;
      if (c == ')' && --depth == 0) break;
    }
  } else if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2U : 1U;
    ++end;
  } else if (is_word_character(text[0])) {
    while (end < text.size() && is_word_character(text[end])) ++end;
  } else if (has({"&&", "||", "!=", "<=", ">="}, text.substr(0, 2))) {
    end = 2;
  }
  return std::min(end, text.size());
}

std::optional<long long> as_number(const std::string& text) {
  char* end = nullptr;
  const long long number = std::strtoll(text.c_str(), &end, 0);
  return !text.empty() && *end == '\0' ? std::optional(number) : std::nullopt;
}

bool is_option(const std::string& token) {
  return is_word_character(token[0]) && !has({"y", "m", "n"}, token) && !as_number(token);
}

// Splits at each `separator` outside parentheses.
std::vector<Tokens> split_at(Tokens tokens, std::string_view separator) {
  std::vector<Tokens> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    depth += static_cast<int>(tokens[i] == "(") - static_cast<int>(tokens[i] == ")");
    if (depth != 0 || tokens[i] != separator) continue;
    parts.push_back(tokens.subspan(start, i - start));
    start = i + 1;
  }
  parts.push_back(tokens.subspan(start));
  return parts;
}

std::string value_of(const std::string& token, const KernelConfig& config) {
  if (!is_option(token)) return replace_all(token, "\"", "");
  const KernelConfig::Setting* setting = config.find(token);
  return setting != nullptr ? replace_all(setting->value, "\"", "") : "n";
}

bool compare(const std::string& left, const std::string& relation, const std::string& right) {
  const std::optional<long long> a = as_number(left);
  const std::optional<long long> b = as_number(right);
  const std::strong_ordering order = a && b ? *a <=> *b : left <=> right;
  if (relation == "!=") return std::is_neq(order);
  return contains(relation, std::is_eq(order) ? "=" : std::is_lt(order) ? "<" : ">");
}

Support evaluate_tokens(Tokens tokens, const KernelConfig& config) {
  if (tokens.empty()) return Support::yes;
  for (const bool is_or : {true, false}) {
    const std::vector<Tokens> parts = split_at(tokens, is_or ? "||" : "&&");
    if (parts.size() == 1) continue;
    std::vector<Support> values(parts.size());
    std::ranges::transform(parts, values.begin(),
                           [&](Tokens part) { return evaluate_tokens(part, config); });
    return is_or ? std::ranges::max(values) : std::ranges::min(values);
  }
  if (tokens[0] == "!") {
    const Support inner = evaluate_tokens(tokens.subspan(1), config);
    return inner == Support::yes ? Support::no : inner == Support::no ? Support::yes : inner;
  }
  if (tokens[0] == "(" && tokens.size() > 1) {
    return evaluate_tokens(tokens.subspan(1, tokens.size() - 2), config);
  }
  if (std::ranges::any_of(tokens, [](const std::string& t) { return contains(t, "$("); })) {
    return Support::unknown;
  }
  const std::string value = value_of(tokens[0], config);
  if (tokens.size() == 3) {
    return compare(value, tokens[1], value_of(tokens[2], config)) ? Support::yes : Support::no;
  }
  return value == "y" ? Support::yes : value == "m" ? Support::module : Support::no;
}

}  // namespace

Strings kconfig_tokens(std::string_view line) {
  Strings tokens;
  for (line = trim(line); !line.empty() && line[0] != '#';) {
    tokens.emplace_back(line.substr(0, token_length(line)));
    line = trim(line.substr(tokens.back().size()));
  }
  return tokens;
}

Support KconfigExpression::evaluate(const KernelConfig& config) const {
  return evaluate_tokens(tokens_, config);
}

std::vector<KconfigExpression> KconfigExpression::conjuncts() const {
  if (split_at(tokens_, "||").size() > 1) return {*this};
  std::vector<KconfigExpression> parts;
  for (const Tokens part : split_at(tokens_, "&&")) {
    parts.emplace_back(Strings(part.begin(), part.end()));
  }
  return parts;
}

Strings KconfigExpression::options() const {
  Strings names;
  for (const std::string& token : tokens_) {
    if (is_option(token)) add_once(names, token);
  }
  return names;
}

std::string KconfigExpression::str() const {
  return replace_all(replace_all(replace_all(join(tokens_, " "), "! ", "!"), "( ", "("), " )", ")");
}

}  // namespace pack::kconfig
