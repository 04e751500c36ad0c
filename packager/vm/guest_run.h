#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/text.h"
#include "formats/image/tree.h"
#include "vm/boot_kernel.h"
#include "vm/devices.h"
#include "vm/guest/protocol.h"

namespace pack::vm {

// A command that runs after the main one. It is killed if it takes half of the guest's time.
struct Trial {
  Strings command;
  std::string input;
};

struct TrialResult {
  int status = 0;
  bool timed_out = false;
  std::string output;
};

struct ModuleToLoad {
  std::string name;
  // Where the guest has it. If that is empty, `data` goes along.
  std::string path;
  Bytes data{};
  std::string options{};
};

// It is on the disk whose serial number is GUEST_ROOT_SERIAL.
struct RootFilesystem {
  std::string type;
  // That of its partition, if it has one.
  uint64_t offset = 0;
  std::string options{};
  bool is_read_only = false;
  // Whether the kernel would mount devtmpfs in it for the image's init.
  bool gets_dev = true;
};

// Process 1 becomes the image's init, and an agent does the rest once the guest is up.
struct OwnInit {
  std::string path;
  // The guest is up when its console has printed this. Without it, when it has settled.
  std::string ready{};
  // The most that `ready` may take from the start of that init; 0 is no limit.
  unsigned seconds = 0;
  // The process for GUEST_PIDS.
  std::string attach{};
  // The command starts before that init. Unless it has a limit, it is stopped once the guest is up.
  bool from_boot = false;
};

// Somebody uses the console, and the guest runs until it ends by itself.
struct ConsoleUser {
  int input = -1;
  // If not, the input waits until the guest is up: a kernel drops what comes too early.
  bool is_terminal = false;
};

// Boots an image with an init of our own, so that it needs neither its own nor a shell.
struct GuestRun {
  BootKernel kernel;
  // The image's own. What would get in the way of this boot is left out.
  std::string command_line;
  // The user's.
  std::string appended;
  // Empty with a `root`.
  Bytes initrd;
  std::optional<RootFilesystem> root;
  uint64_t memory = 0;
  unsigned cpus = 1;
  Devices devices;
  // Loaded before the root is mounted, before anything runs, and once the image's init is up.
  std::vector<ModuleToLoad> drivers;
  std::vector<ModuleToLoad> modules;
  std::vector<ModuleToLoad> late_modules;
  std::optional<OwnInit> own_init;
  std::optional<ConsoleUser> console_user;
  // For the whole boot; 0 is no limit.
  double timeout_seconds = 0;
  bool lists_tree = false;
  // May be empty.
  Strings command;
  // The command gets SIGINT after this long; 0 is never.
  unsigned command_seconds = 0;
  std::vector<Trial> trials;
  // Patterns of small files to bring back, if they are there.
  Strings wanted;
  // Paths of files of any size to bring back.
  Strings requested;

  // Each of these may be missing.
  std::function<void(std::string_view)> on_console;
  std::function<void()> on_command_start;
  // Asked often while it runs, until this says yes.
  std::function<bool()> should_stop_command;
  // Gets what the command prints, as it does.
  std::function<void(bool is_error, std::string_view)> on_output;
  // With this, the command is the recorder. Returning false ends the guest.
  std::function<bool(std::string_view)> on_stream;
};

// An entry as the guest saw it. A file's data stays there: it has a size and a checksum instead.
struct GuestEntry {
  Entry entry;
  // Of a root filesystem, the guest reads only as many files as it can in a few seconds.
  std::optional<uint32_t> checksum;
};

struct GuestResult {
  // If not, the rest has what came before the guest ended.
  bool finished = false;
  bool timed_out = false;
  // Why pack's init or QEMU gave up, if either did.
  std::optional<Fault> failure;
  std::string accelerator;
  // Its end, as plain text.
  std::string console;
  // The tree that the kernel unpacked or mounted, before anything was mounted in it.
  std::map<std::string, GuestEntry> listing;
  std::string kernel_log;
  bool init_started = false;
  bool came_up = false;
  // It counted as up only because the wait for it to settle was over.
  bool never_settled = false;
  // The recorder counts as started once perf samples.
  bool command_started = false;
  // The command's exit status, and the end of what it printed.
  int status = 0;
  bool command_timed_out = false;
  // By `should_stop_command`. If it had not ended by then, it also counts as timed out.
  bool was_told_to_stop = false;
  // The processes that it was attached to had all ended when it did.
  bool has_lost_its_target = false;
  std::string output;
  std::map<std::string, std::string> files;
  // Each of the requested files is in one of these two, the second with the reason.
  std::map<std::string, Bytes> received;
  std::map<std::string, std::string> not_received;
  std::vector<TrialResult> trials;
  // Where the machine fell short of what was asked, each with its cause and cure.
  std::vector<Diagnostic> shortfalls;

  // "init exited with status 1", or what else the kernel panicked over.
  std::optional<std::string> panic() const;
  // Whether the kernel said that it powers off, halts or restarts. A crash may say nothing at all.
  bool has_shut_down() const;
  // The console's last lines, up to a panic, quoted for a diagnostic.
  std::string last_words() const;
  // What the kernel said if it could not unpack the image. It boots all the same.
  std::optional<std::string> unpacking_error() const;
};

// A variable, so that a unit test can stand in for QEMU and the guest.
extern std::function<GuestResult(const GuestRun&)> run_guest;
// Enough to unpack an image, which holds `tree`, and to run a small program.
uint64_t memory_to_boot(const Bytes& initrd, const Tree& tree);

// The checksum that the guest gives for a file.
uint32_t guest_checksum(const Bytes& data);
// The static program that is the recorder, the probe and the init of a test boot.
Bytes guest_program(Arch arch);

}  // namespace pack::vm
