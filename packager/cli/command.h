#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/arch.h"
#include "base/text.h"
#include "formats/yaml/variables.h"
#include "verify/opened_image.h"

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
using Parameters = std::vector<Parameter>;
Parameters joined(Parameters first, const Parameters& second);
// Sets `console().wants_json`.
Parameter json_flag(const char* help = "Print the result as JSON");

// Commands describe themselves in plain data, so that only parser.cc has to compile CLI11.
struct Subcommand {
  // One word for each level: "tools build".
  std::string name;
  std::string summary;
  std::string example;
  Parameters parameters;
  // Returns the exit status. It owns what the parameters point at.
  std::function<int()> run;
};

// A command joins the program by defining one of these in its own file.
struct Registration {
  // With no `run`, it is the first word of commands that have two.
  Registration(const char* name, const char* summary, const char* example = "",
               std::function<int()> run = nullptr, Parameters parameters = {});
  // The `listed` parameters point at the other members of the Arguments.
  template <typename Given, typename Arguments = std::decay_t<Given>>
  Registration(const char* name, const char* summary, const char* example, int (*run)(Given),
               const Parameters Arguments::*listed = &Arguments::parameters,
               const std::shared_ptr<Arguments>& arguments = std::make_shared<Arguments>())
      : Registration(
            name, summary, example, [=] { return run(*arguments); }, *arguments.*listed) {}
};

// Sorted by name, so a group comes before its commands. A group has no `run`.
const std::vector<Subcommand>& all_commands();

int parse_and_run(int argc, char** argv);
// "pack 1.2.3", and what this build of it lacks.
std::string version_text();

// Splits NAME=VALUE. `flag` is for errors.
std::pair<std::string, std::string> split_assignment(const std::string& text,
                                                     const std::string& flag);
Definitions parse_definitions(const Strings& assignments);
uint64_t parse_count(const std::string& text, const std::string& flag);
void apply_jobs(const std::string& text);
// Nothing if --arch was not given.
std::optional<Arch> parse_arch_flag(const std::string& text);

constexpr const char* kImageHelp =
    "An initrd, a root filesystem, a container image, a UKI, an IGVM file or a build directory";
constexpr const char* kPlatformHelp =
    "Of an IGVM file: vsm, snp, tdx, outer or inner. Of a container image: such as linux/arm64";

// The flags of every command that reads an image.
struct ReadFlags {
  std::string platform;
  std::string max_unpacked;
  std::string max_entries;
  std::string max_link_depth;

  Parameters after(const Parameters& own);
  ReadLimits limits() const;
  verify::OpenedImage open(const std::string& path) const {
    return verify::OpenedImage::open(path, platform);
  }
};

}  // namespace pack::cli
