#include <unistd.h>

#include "cli/boot_flags.h"
#include "cli/console.h"
#include "cli/raw_terminal.h"

namespace pack::cli {
namespace {

// As timeout(1) has it.
constexpr int kExitTimedOut = 124;

struct Arguments {
  std::string image;
  Strings command;
  std::string output;
  std::string platform;
  BootFlags boot;

  const Parameters parameters = boot.after(
      {{"IMAGE", &image, kImageHelp},
       {"[COMMAND]", &command, "After `--`: what to run once the guest is up; default the console"},
       {"-o,--output", &output, "Where the files of --get go; default IMAGE-run", "DIR"},
       {"--timeout", &boot.timeout,
        fmt::format("For the init, and then for the command; default {}, and none for the console",
                    verify::kUsualTimeoutSeconds),
        "SECONDS"},
       {"--kernel", &boot.kernel, kKernelToBootHelp, "FILE"},
       {"--platform", &platform, kPlatformHelp, "NAME"}},
      false);
};

int give_console(const verify::Bootable& bootable, const verify::BootSettings& settings) {
  // Until the guest has a console, Ctrl-C is for pack.
  std::optional<RawTerminal> terminal;
  const verify::ConsoleEnd end =
      verify::use_console(bootable, settings, STDIN_FILENO, [&](std::string_view text) {
        if (!terminal) terminal.emplace();
        write_all(STDOUT_FILENO, text, "the guest's console");
      });
  terminal.reset();
  if (end.timed_out) {
    note("command-ended", "the guest was stopped after {} s", *settings.timeout_seconds());
    return kExitTimedOut;
  }
  if (end.panic) console().add_error("guest-failed", *end.panic);
  return end.panic ? kExitCheckFailed : kExitOk;
}

int run_command(const Arguments& arguments, const verify::Bootable& bootable,
                const verify::BootSettings& settings) {
  const GuestFiles files(output_folder(arguments.output, arguments.image, "run"), arguments.image,
                         settings);
  const verify::CommandEnd end =
      verify::run_in_guest(bootable, settings, arguments.command, print_guest_output);
  const bool has_all_files = files.save(end.files);
  if (end.was_stopped) {
    note("command-ended", "{} was stopped after {} s; --timeout gives it longer",
         arguments.command[0], settings.timeout_seconds().value_or(verify::kUsualTimeoutSeconds));
    return kExitTimedOut;
  }
  return end.status == 0 && !has_all_files ? kExitError : end.status;
}

int run_image(const Arguments& arguments) {
  const verify::BootSettings given = arguments.boot.settings();
  if (arguments.command.empty() && !given.files_to_get().empty()) {
    fail("usage",
         "--get takes a file when the command ends, and there is none\n"
         "  put one after `--`, such as `true`");
  }
  const verify::OpenedImage image = verify::OpenedImage::open(arguments.image, arguments.platform);
  const verify::BootSettings settings = with_defaults(given, image);
  const Kernel kernel = verify::kernel_to_boot(image, settings);
  const Tree tree = image.read(keep_all, {}).tree;
  const verify::Bootable bootable = verify::Bootable::of(image, tree, kernel);
  return arguments.command.empty() ? give_console(bootable, settings)
                                   : run_command(arguments, bootable, settings);
}

const Registration kRun("run", "Boot an image with its own init, for its console or one command",
                        "pack run out/demo -- uname -a", run_image);

}  // namespace
}  // namespace pack::cli
