#include "verify/checks/env_call.h"

#include "formats/elf/search_paths.h"

namespace pack::verify {
namespace {

Strings split_at_unquoted_blanks(std::string_view text) {
  Strings parts(1);
  char quote = 0;
  for (const char c : text) {
    if (quote == 0 && (c == ' ' || c == '\t')) {
      parts.emplace_back();
    } else if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = c == quote ? '\0' : c;
    } else {
      parts.back() += c;
    }
  }
  std::erase(parts, "");
  return parts;
}

// The kernel gives init no PATH, so the C library's own default holds there.
const char* usual_path(const Tree& tree, const std::string& env, bool is_init) {
  if (!is_init) return "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
  const std::optional<ElfFile> elf = ElfFile::open(tree.read(env).value_or(Bytes()));
  constexpr const char* kMusl = "/usr/local/bin:/bin:/usr/bin";
  return elf && (musl_loader_of(*elf) || contains(elf->data().view(), kMusl)) ? kMusl
                                                                              : "/bin:/usr/bin";
}

}  // namespace

std::optional<EnvCall> EnvCall::of(const Entry& script, const std::string& interpreter) {
  if (!interpreter.ends_with("/env")) return std::nullopt;
  std::string_view rest = script.data.view().substr(0, 255);
  rest = part_of(rest.substr(0, rest.find('\n')), rest.find(interpreter) + interpreter.size());
  rest = part_of(rest.substr(0, rest.find_last_not_of(" \t") + 1), rest.find_first_not_of(" \t"));
  const size_t flag =
      rest.starts_with("--split-string=") ? rest.find('=') : rest.find_first_not_of("iv0", 1);
  if (!rest.starts_with('-') || flag == std::string_view::npos || !contains("S=", {&rest[flag], 1}))
    return EnvCall{std::string(rest)};
  EnvCall call{"", true};
  bool is_value = false;
  for (const std::string& word : split_at_unquoted_blanks(rest.substr(flag + 1))) {
    if (std::exchange(is_value, has({"-u", "-C", "--unset", "--chdir"}, word))) continue;
    const bool is_setting = contains(word, "=");
    const bool sets_path = word.starts_with("PATH=");
    if ((sets_path || !is_setting) && word.find_first_of("$\\") != std::string::npos) break;
    if (sets_path) call.path = word.substr(word.find('=') + 1);
    if (word.starts_with('-') || is_setting) continue;
    call.program = word;
    break;
  }
  return call;
}

std::optional<std::string> EnvCall::find(const Tree& tree, const std::string& env,
                                         bool is_init) const {
  if (contains(program, "/") && !program.starts_with('-')) return program;
  const std::string directories = path.value_or(usual_path(tree, env, is_init));
  for (const std::string_view directory : split(directories, ':')) {
    std::string file = fmt::format("{}/{}", directory, program);
    if (tree.read(file)) return file;
  }
  return std::nullopt;
}

}  // namespace pack::verify
