#include "formats/yaml/variables.h"

#include <cstdlib>
#include <cstring>

#include "base/files.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/shipped.h"

namespace pack::inline formats {
namespace {

constexpr size_t kLongestValue = 64 * kKiB;

// The offset of the brace that closes the "${" at the start of `text`.
size_t closing_brace(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i;
  }
  return std::string_view::npos;
}

bool may_exist(const std::string& path) {
  return path.starts_with(kShippedPrefix) || is_present(path);
}

}  // namespace

Variables::Variables(Definitions command_line, const Node* vars)
    : command_line_(std::move(command_line)) {
  if (vars == nullptr) return;
  for (const Node& variable : vars->members()) {
    variable.text();
    vars_[variable.key] = variable;
  }
}

Variables Variables::with(const Node* vars) const {
  Variables other(command_line_, vars);
  other.reads_ = reads_;
  return other;
}

std::optional<std::string> Variables::from_outside(const std::string& name,
                                                   bool is_in_own_value) const {
  const auto defined = command_line_.find(name);
  const bool is_defined = defined != command_line_.end();
  const char* value = is_defined ? defined->second.c_str() : std::getenv(name.c_str());
  if (value == nullptr || (!is_defined && !is_in_own_value && vars_.contains(name)))
    return std::nullopt;
  reads_->origins[name] = is_defined ? "-D" : "environment";
  return reads_->values[name] = value;
}

void Variables::remember_secrets_in(const std::string& url) const {
  remember_secrets_of_url(url);
  for (const auto& [name, value] : reads_->values) {
    const auto is_in_name = [&, &typed = name](const char* word) {
      return strcasestr(typed.c_str(), word) != nullptr;
    };
    const bool is_secret = std::ranges::any_of(
        std::array{"TOKEN", "SECRET", "PASS", "KEY", "AUTH", "CRED", "SIGNATURE"}, is_in_name);
    if (!is_secret || !contains(url, value)) continue;
    // Of a whole URL, any part but the scheme may be the secret.
    const std::string plain = without_credentials(value);
    remember_secret(contains(value, "://") ? plain.substr(plain.find("://") + 3) : value);
  }
}

std::optional<std::string> Variables::find(const std::string& name, Strings expanding) const {
  if (auto value = from_outside(name, !expanding.empty() && expanding.back() == name)) return value;
  const auto it = vars_.find(name);
  if (it == vars_.end()) return std::nullopt;
  if (has(expanding, name)) {
    fail_at(it->second.origin, "bad-variable", "variables refer to each other in a cycle: {} -> {}",
            join(expanding, " -> "), name);
  }
  expanding.push_back(name);
  std::string value = expand(it->second.scalar, it->second.origin, expanding);
  if (environment(name.c_str()).value_or(value) != value && !has(reads_->shadowed, name)) {
    reads_->shadowed.push_back(name);
    log_message(DiagnosticId("variable-shadowed"), Severity::note, it->second.origin,
                fmt::format("{0} has another value in the environment, which is not used\n  to use "
                            "that, pass `-D {0}=...`, or write `{0}: \"${{{0}:-DEFAULT}}\"`",
                            name));
  }
  return reads_->values[name] = value;
}

std::string Variables::expand(std::string_view text, const Origin& origin,
                              const Strings& expanding) const {
  std::string result;
  for (size_t at = text.find("${"); at != std::string_view::npos; at = text.find("${")) {
    result += text.substr(0, at);
    const bool escaped = at > 0 && text[at - 1] == '$';
    text.remove_prefix(at);
    if (escaped) {
      result += '{';
      text.remove_prefix(2);
      continue;
    }
    const size_t end = closing_brace(text);
    if (end == std::string_view::npos)
      fail_at(origin, "bad-variable", "`{}` has no closing brace", text);
    const std::string_view inside = text.substr(2, end - 2);
    text.remove_prefix(end + 1);

    const size_t separator = inside.find(":-");
    const std::string name(inside.substr(0, separator));
    const bool is_own_default =
        separator != std::string_view::npos && !expanding.empty() && expanding.back() == name;
    std::optional<std::string> value =
        is_own_default ? from_outside(name, true) : find(name, expanding);
    if (separator != std::string_view::npos && value.value_or("").empty()) {
      value = expand(inside.substr(separator + 2), origin, expanding);
    }
    if (!value) {
      Strings known;
      for (const auto& [known_name, unused] : command_line_) known.push_back(known_name);
      for (const auto& [known_name, unused] : vars_) known.push_back(known_name);
      fail_at(origin, "unset-variable",
              "the variable {} is not set{}\n  pass `-D {}=...`, export it, or add it to `vars`",
              name, did_you_mean(name, known), name);
    }
    result += *value;
    if (result.size() > kLongestValue) {
      fail_at(origin, "past-limit", "variables expand this value beyond {}",
              human_size(kLongestValue));
    }
  }
  return result.append(text);
}

Origin Variables::where_written(std::string_view text, const Origin& origin,
                                const std::string& holder) const {
  if (!text.starts_with("${")) return origin;
  const std::string name(text.substr(2, text.find_first_of(":}") - 2));
  if (const auto value = from_outside(name, name == holder); value && !value->empty()) return {};
  const size_t separator = text.substr(0, text.find('}')).find(":-");
  if (name == holder)
    return where_written(
        part_of(text, separator == std::string_view::npos ? text.size() : separator + 2), origin,
        holder);
  const auto it = vars_.find(name);
  return it == vars_.end() || command_line_.contains(name)
             ? origin
             : where_written(it->second.scalar, it->second.origin, name);
}

std::string Variables::expand_path(std::string_view text, const Origin& origin) const {
  const std::string path = expand(text, origin);
  const std::string where_meant = path_from(where_written(text, origin), path);
  // In `${FLAVOUR}.conf` the variable is only part of a name, and the path is the file's own.
  const std::string beside_file = path_from(origin, path);
  const bool only_beside_file = !may_exist(where_meant) && is_present(beside_file);
  return only_beside_file ? beside_file : where_meant;
}

std::string path_from(const Origin& origin, const std::string& path) {
  if (path.starts_with(kShippedPrefix) || origin.line == 0) return path;
  const fs::path joined = fs::path(origin.file).parent_path() / path;
  if (!joined.native().starts_with(kShippedPrefix)) return joined;
  return std::string(kShippedPrefix) +
         fs::path(joined.native().substr(kShippedPrefix.size())).lexically_normal().native();
}

}  // namespace pack::inline formats
