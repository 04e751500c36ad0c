#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/arch.h"
#include "base/text.h"
#include "formats/archive/initrd.h"
#include "formats/yaml/variables.h"

namespace pack::cli {

constexpr int kExitOk = 0;
constexpr int kExitCheckFailed = 1;
constexpr int kExitError = 2;

// A flag, an option, or an argument, whose name is in capitals. An argument is required unless its
// name is in brackets; a list takes all that remain. A list with no placeholder is a flag that adds
// its own name to the list.
struct Parameter {
  std::string names;
  std::variant<bool*, std::string*, Strings*> value;
  std::string help;
  std::string placeholder{};
};

// Commands describe themselves in plain data, so that only parser.cc has to compile CLI11.
struct Subcommand {
  // One word for each level: "tools build".
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Parameter> parameters;
  // Returns the exit status. It owns what the parameters point at.
  std::function<int()> run;
};

// A command joins the program by defining one of these in its own file.
struct Registration {
  explicit Registration(Subcommand (*describe)());
  // For the first word of commands that have two.
  Registration(const char* group, const char* summary);
};

// Sorted by name, so a group comes before its commands. A group has no `run`.
const std::vector<Subcommand>& all_commands();

int parse_and_run(int argc, char** argv);

// Splits NAME=VALUE. `flag` is for errors.
std::pair<std::string, std::string> split_assignment(const std::string& text,
                                                     const std::string& flag);
Definitions parse_definitions(const Strings& assignments);
uint64_t parse_count(const std::string& text, const std::string& flag);
void apply_jobs(const std::string& text);
// Nothing if --arch was not given.
std::optional<Arch> parse_arch_flag(const std::string& text);

constexpr const char* kPlatformHelp =
    "Of an IGVM file: vsm, snp or tdx; or outer or inner, where OpenHCL starts a guest";

// The flags of every command that reads an image.
struct ReadFlags {
  std::string platform;
  std::string max_unpacked;
  std::string max_entries;
  std::string max_link_depth;

  void add_to(Subcommand& command);
  ReadLimits limits() const;
};

}  // namespace pack::cli
