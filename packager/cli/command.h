#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "archive/initrd.h"
#include "base/text.h"
#include "manifest/variables.h"

namespace pack {

constexpr int kExitOk = 0;
constexpr int kExitCheckFailed = 1;
constexpr int kExitError = 2;

// A flag, an option, or (with a name in capitals) a required argument. A list with no placeholder
// is a flag that adds its own name to the list.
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

Subcommand build_command();
Subcommand verify_command();
Subcommand ls_command();
Subcommand cat_command();
Subcommand extract_command();
Subcommand diff_command();
Subcommand size_command();
Subcommand tools_build_command();
Subcommand igvm_show_command();
Subcommand igvm_extract_command();
Subcommand update_rootfs_command();

int parse_and_run(const std::vector<Subcommand>& commands, int argc, char** argv);

// Splits NAME=VALUE. `flag` is for errors.
std::pair<std::string, std::string> split_assignment(const std::string& text,
                                                     const std::string& flag);
Definitions parse_definitions(const Strings& assignments);
uint64_t parse_count(const std::string& text, const std::string& flag);
void apply_jobs(const std::string& text);

// The flags of every command that reads an image.
struct ReadFlags {
  std::string platform;
  std::string max_unpacked;
  std::string max_entries;
  std::string max_link_depth;

  void add_to(Subcommand& command);
  ReadLimits limits() const;
};

}  // namespace pack
