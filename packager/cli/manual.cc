// The man page, made from the same descriptions as --help.

#include "assemble/output/record_writer.h"
#include "cli/command.h"
#include "cli/output.h"

namespace pack::cli {
namespace {

// One line of roff text. What stands between backticks becomes bold.
std::string roff(std::string_view text) {
  const std::string escaped =
      replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "~", "\\(ti");
  std::string line = "\\&";
  bool bold = false;
  for (const std::string_view part : split(escaped, '`')) {
    line += bold ? fmt::format("\\fB{}\\fR", part) : std::string(part);
    bold = !bold;
  }
  return line + "\n";
}

void print_item(const std::string& term, const std::string& text) {
  print(".TP\n{}{}", roff(term), roff(text));
}

void print_command(const Subcommand& command) {
  std::string usage = fmt::format("`pack {}` [OPTIONS]", command.name);
  for (const Parameter& parameter : command.parameters) {
    if (parameter.names.starts_with('-')) continue;
    usage += " " + parameter.names;
    if (std::holds_alternative<Strings*>(parameter.value)) usage += "...";
  }
  print(".SS\n{}{}.PP\n{}", roff("pack " + command.name), roff(usage), roff(command.summary + "."));
  for (const Parameter& parameter : command.parameters) {
    print_item(
        fmt::format("`{}` {}", replace_all(parameter.names, ",", "`, `"), parameter.placeholder),
        parameter.help);
  }
  print_item("Example", replace_all(command.example, "\n", "\n.br\n"));
}

int run_manual() {
  print(".TH PACK 1 \"\" \"pack {}\" \"User Commands\"\n.nh\n.ad l\n", assemble::pack_version());
  print(".SH NAME\npack \\- build small Linux guest images that can be profiled\n");
  print(".SH SYNOPSIS\n{}", roff("`pack` COMMAND [OPTIONS] [ARGUMENTS]"));
  print(
      ".SH DESCRIPTION\n{}",
      roff("From one manifest, pack makes an initrd with a static perf inside, checks the kernel, "
           "and writes a symbol bundle that stock perf reads as it is. Results go to standard "
           "output; progress and diagnostics to standard error. Nothing needs root."));
  print(".SH COMMANDS\n");
  for (const Subcommand& command : all_commands()) {
    if (command.run) print_command(command);
  }
  print(".SH EXIT STATUS\n");
  print_item("`0`", "Success.");
  print_item("`1`", "A check failed, or `diff` found a difference.");
  print_item("`2`", "Bad usage, bad input or an I/O error.");
  print(".SH ENVIRONMENT\n");
  print_item("`PACK_CACHE_DIR`", "The cache; default $XDG_CACHE_HOME/pack, else ~/.cache/pack.");
  print_item("`SOURCE_DATE_EPOCH`", "Every time stamp in the outputs; default 0.");
  print_item("`PACK_ACCEL`", "With `tcg`, QEMU does not try KVM.");
  print_item("`NO_COLOR`", "If set, nothing is coloured.");
  print(".SH SEE ALSO\n{}",
        roff("`perf`(1). The manual, with the manifest's keys, is installed in share/doc/pack."));
  return kExitOk;
}

const Registration kManual("manual", "Print the man page", "pack manual | man -l -", run_manual);

}  // namespace
}  // namespace pack::cli
