#include <CLI/CLI.hpp>

#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

// The commands as `pack --help` lists them.
const std::vector<std::pair<std::string, std::string>> kJobs{
    {"Make an image that can be profiled", "inject build update-rootfs tools kconfig"},
    {"Check it and run it", "verify run"},
    {"Profile it", "profile report symbols"},
    {"Look inside any image", "ls cat extract diff size igvm"},
    {"Look after pack itself", "doctor cache completion manual"}};

// An empty value is nearly always a shell variable that was not set.
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "the value is empty" : "";
}

void add_argument(CLI::App& app, const Parameter& parameter) {
  const bool optional = parameter.names.starts_with('[');
  const std::string name =
      optional ? parameter.names.substr(1, parameter.names.size() - 2) : parameter.names;
  auto* const* list = std::get_if<Strings*>(&parameter.value);
  CLI::Option* option =
      list != nullptr
          ? app.add_option(name, **list, parameter.help)
          : app.add_option(name, *std::get<std::string*>(parameter.value), parameter.help)
                ->check(refuse_empty);
  option->type_name("")->required(!optional);
}

void add_option(CLI::App& app, const Parameter& parameter) {
  if (auto* const* flag = std::get_if<bool*>(&parameter.value)) {
    app.add_flag(parameter.names, **flag, parameter.help);
  } else if (auto* const* list = std::get_if<Strings*>(&parameter.value)) {
    if (parameter.placeholder.empty()) {
      app.add_flag_callback(
             parameter.names, [into = *list, name = parameter.names] { into->push_back(name); },
             parameter.help)
          ->trigger_on_parse();
      return;
    }
    app.add_option_function<std::string>(
           parameter.names, [into = *list](const std::string& value) { into->push_back(value); },
           parameter.help)
        ->trigger_on_parse()
        ->type_name(parameter.placeholder);
  } else {
    app.add_option(parameter.names, *std::get<std::string*>(parameter.value), parameter.help)
        ->type_name(parameter.placeholder)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->check(refuse_empty);
  }
}

// A COMMAND after `--` must arrive as it was typed, and CLI11 would split a word such as "[a,b]".
// Returns how many arguments are left for it.
int take_command(const std::vector<Subcommand>& commands, int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  for (const Subcommand& command : commands) {
    for (const Parameter& parameter : command.parameters) {
      if (dashes == end || command.name != argv[1] || parameter.names != "[COMMAND]") continue;
      std::get<Strings*>(parameter.value)->assign(dashes + 1, end);
      return static_cast<int>(dashes - argv);
    }
  }
  return argc;
}

// A group has those of its commands.
std::string examples_of(const Subcommand& command) {
  if (command.run) return "Example:\n  " + command.example;
  std::string text = "Examples:";
  for (const Subcommand& member : all_commands()) {
    if (member.name.starts_with(command.name + " ")) text += "\n  " + member.example;
  }
  return text;
}

// Slips for which the nearest spelling would mislead, or is not there.
const std::vector<std::pair<std::string, std::string>> kSlips{
    {"pack record", "`pack profile` boots a guest and records; in a running one, use pack-record"},
    {"pack flamegraph", "`pack profile` and `pack report` draw flame graphs"},
    {"pack build --kernel", "name it in the manifest: `kernel: {from: SOURCE}`"},
    {"pack inject --without-perf-tools",
     "it always adds perf; `pack verify IMAGE --without-perf-tools` proves that there is none"}};

// `usage` is such as "pack symbols add". A group has no example of its own.
std::string example_line(const std::string& usage) {
  for (const Subcommand& command : all_commands()) {
    if (command.run && usage == "pack " + command.name) {
      return "\n  for example: " + command.example;
    }
  }
  return "";
}

std::string hint_for(const std::string& usage, const std::string& word, const Strings& known) {
  const std::string typed = usage + " " + word;
  for (const auto& [slip, cure] : kSlips) {
    if (slip == typed) return "\n  " + cure;
  }
  const std::string hint = did_you_mean(word, known);
  return hint.empty() ? example_line(usage) : hint;
}

std::string chosen_command(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return app.get_name() + (chosen.empty() ? "" : " " + chosen_command(*chosen[0]));
}

// Fails on what CLI11 left over, with the nearest flag or command.
void reject_extras(const CLI::App& app, const std::string& usage) {
  const Strings extras = app.remaining();
  Strings known;
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const std::string& extra : extras) {
    if (extra == "--") continue;
    fail("usage", "`{}` does not take `{}`{}\n  see `{} --help`", usage, extra,
         hint_for(usage, extra.substr(0, extra.find('=')), known), usage);
  }
  for (const CLI::App* chosen : app.get_subcommands()) {
    reject_extras(*chosen, usage + " " + chosen->get_name());
  }
}

}  // namespace

int parse_and_run(int argc, char** argv) {
  const std::vector<Subcommand>& commands = all_commands();
  CLI::App app("Builds small Linux guest images that can be profiled, and proves that they work.",
               "pack");
  app.set_version_flag("--version", version_text());
  app.allow_extras();
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.footer(
      "Examples:\n"
      "  pack inject rootfs.ext4 --kernel vmlinux -o out/dev    if you have an image\n"
      "  pack build app.yaml --with-perf-tools -o out/dev       if you have a program\n"
      "  pack profile out/dev -- app\n"
      "  pack report perf.data --symbols out/dev                if you have a recording\n\n"
      "Exit status: 0 success; 1 a check failed, or diff found a difference; 2 bad usage, bad "
      "input or I/O error.");
  for (const auto& [job, names] : kJobs) {
    for (const std::string& name : words(names)) app.add_subcommand(name)->group(job);
  }
  std::vector<CLI::App*> parsers;
  for (const Subcommand& command : commands) {
    CLI::App* parser = &app;
    for (const std::string& word : words(command.name)) {
      const auto existing =
          parser->get_subcommands([&](CLI::App* child) { return child->get_name() == word; });
      // A command would inherit its group's job as a heading.
      parser = existing.empty() ? parser->add_subcommand(word)->group("Subcommands") : existing[0];
    }
    parser->description(command.summary);
    parser->footer(examples_of(command));
    for (const Parameter& parameter : command.parameters) {
      (parameter.names.starts_with('-') ? add_option : add_argument)(*parser, parameter);
    }
    parsers.push_back(parser);
  }

  const int own_words = take_command(commands, argc, argv);
  // Before parsing, so that an error of usage comes as JSON too.
  console().wants_json = std::count(argv, argv + own_words, std::string_view("--json")) > 0;
  try {
    app.parse(own_words, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    reject_extras(app, "pack");
    const std::string usage = chosen_command(app);
    fail("usage", "{}{}\n  see `{} --help`", error.what(), example_line(usage), usage);
  }
  reject_extras(app, "pack");
  for (size_t i = 0; i < commands.size(); ++i) {
    if (parsers[i]->parsed() && commands[i].run) return commands[i].run();
  }
  std::cerr << app.help();
  return kExitError;
}

}  // namespace pack::cli
