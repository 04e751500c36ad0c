// Shell completion. The scripts are thin: they ask pack for the candidates, so they never go stale.

#include "assemble/manifest/manifest.h"
#include "cli/command.h"
#include "cli/output.h"
#include "kconfig/capabilities.h"
#include "tools/catalogue.h"

namespace pack::cli {
namespace {

constexpr std::string_view kBash = R"sh(# bash completion for pack
_pack() {
  local line=${COMP_LINE:0:COMP_POINT} typed candidate
  read -ra typed <<<"$line"
  [[ $line == *[[:space:]] ]] && typed+=("")
  COMPREPLY=()
  while read -r candidate; do
    # bash takes what follows `=` for a word of its own.
    COMPREPLY+=("${candidate#*=}")
  done < <("$1" completion bash --for "${typed[*]:1}" 2>/dev/null | cut -f1)
}
complete -o default -F _pack pack
)sh";

constexpr std::string_view kZsh = R"sh(#compdef pack
_pack() {
  local -a candidates
  candidates=(${(f)"$($words[1] completion zsh --for "${(j: :)words[2,CURRENT]}" 2>/dev/null)"})
  candidates=(${candidates//$'\t'/:})
  _describe pack candidates || _files
}
if [[ $funcstack[1] == _pack ]]; then _pack "$@"; else compdef _pack pack; fi
)sh";

struct Candidate {
  std::string word;
  std::string meaning{};
};

// None where the value is a file, which the shell completes.
Strings values_of(const Parameter& parameter) {
  if (parameter.names == "--arch") return {"x86_64", "aarch64", "riscv64"};
  if (parameter.names == "--compression") return {"gzip", "zstd", "xz", "lz4", "none"};
  if (parameter.names == "--tool") return tools::catalogue_names();
  if (parameter.names == "SHELL") return {"bash", "zsh"};
  if (parameter.names == "TOOL") return {"perf"};
  if (parameter.names != "--require") return {};
  Strings names = kconfig::capability_set_names();
  for (const std::string& name : kconfig::capability_names()) names.push_back(name);
  return names;
}

std::vector<Candidate> with_prefix(const std::string& prefix, const Strings& values) {
  std::vector<Candidate> candidates;
  for (const std::string& value : values) candidates.push_back({prefix + value});
  return candidates;
}

// Files that match must stay on offer, and a shell offers them only where we have nothing.
Strings manifests_unless_a_file_matches(const std::string& typed) {
  for (const std::string& name : list_directory(".")) {
    if (name.starts_with(typed)) return {};
  }
  return assemble::shipped_manifests();
}

std::vector<Candidate> within(const Subcommand& command, const Strings& before,
                              const std::string& typed) {
  const size_t equals = typed.starts_with("--") ? typed.find('=') : std::string::npos;
  const std::string flag = equals != std::string::npos ? typed.substr(0, equals) : before.back();
  std::vector<Candidate> flags{{"--help", "Print help"}};
  for (const Parameter& parameter : command.parameters) {
    for (const std::string_view name : split(parameter.names, ',')) {
      if (name == flag && !parameter.placeholder.empty()) {
        return with_prefix(typed.substr(0, typed.find_last_of("=,") + 1), values_of(parameter));
      }
      if (name.starts_with("--")) flags.push_back({std::string(name), parameter.help});
    }
  }
  if (typed.starts_with('-') && !has(before, "--")) return flags;
  if (command.parameters.empty() || join(before, " ") != command.name) return {};
  const Parameter& first = command.parameters[0];
  return with_prefix(
      "", first.names == "MANIFEST" ? manifests_unless_a_file_matches(typed) : values_of(first));
}

std::vector<Candidate> candidates_after(const Strings& before, const std::string& typed) {
  const std::string line = before.empty() ? "" : join(before, " ") + " ";
  std::vector<Candidate> commands;
  if (before.empty() && typed.starts_with('-')) return {{"--help"}, {"--version"}};
  for (const Subcommand& command : all_commands()) {
    if (command.run && line.starts_with(command.name + " ")) return within(command, before, typed);
    if (command.name.starts_with(line) && words(command.name).size() == before.size() + 1) {
      commands.push_back({command.name.substr(line.size()), command.summary});
    }
  }
  return commands;
}

struct Arguments {
  std::string shell;
  // A list, since its value may be empty.
  Strings line;

  const Parameters parameters{
      {"SHELL", &shell, "bash or zsh"},
      {"--for", &line, "Print what may end these arguments; the scripts ask this", "TEXT"}};
};

int run_completion(const Arguments& arguments) {
  const bool is_bash =
      index_among({"bash", "zsh"}, arguments.shell, "the shell to complete in") == 0;
  if (arguments.line.empty()) {
    print_raw(is_bash ? kBash : kZsh);
    return kExitOk;
  }
  const std::string& line = arguments.line.back();
  Strings before = words(line);
  if (before.empty() || line.ends_with(' ')) before.emplace_back();
  const std::string typed = before.back();
  before.pop_back();
  for (const auto& [word, meaning] : candidates_after(before, typed)) {
    if (word.starts_with(typed)) print("{}{}{}\n", word, meaning.empty() ? "" : "\t", meaning);
  }
  return kExitOk;
}

const Registration kCompletion(
    "completion", "Print the script that completes pack's commands in a shell",
    "pack completion bash > ~/.local/share/bash-completion/completions/pack", run_completion);

}  // namespace
}  // namespace pack::cli
