#include "verify/guest_plan.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "formats/kernel/command_line.h"
#include "verify/guest_modules.h"
#include "verify/record.h"
#include "vm/igvm_boot.h"

namespace pack::verify {
namespace {

constexpr uint64_t kMemoryForRootFilesystem = kGiB;

std::string name_of(const OpenedImage& image) {
  return image.record ? image.directory.native() : image.name;
}

Kernel read_kernel(const fs::path& file) {
  return kernel_of(KernelImage::read(read_file(file), file));
}

std::string cure_for_no_kernel(const fs::path& file) {
  if (has({".yaml", ".yml"}, file.extension().native())) {
    return "run `pack build` on this manifest, with --with-perf-tools, and name the folder that it "
           "writes";
  }
  if (file.has_parent_path() && is_file(file.parent_path() / kRecordName)) {
    return fmt::format("name its build directory, {}, or pass --kernel FILE",
                       file.parent_path().native());
  }
  return "pass --kernel FILE, or the folder that `pack build` or `pack inject` wrote";
}

// QEMU is told each disk's format, since a guest could write any header into one.
void require_usable(const vm::VirtioDisk& disk) {
  const Fd file = open_file(disk.file, (disk.keeps_writes ? O_RDWR : O_RDONLY) | O_NONBLOCK);
  std::string magic(4, '\0');
  if (pread(file.get(), magic.data(), magic.size(), 0) < 0) fail_errno("read", disk.file.native());
  if ((magic == "QFI\xfb") != disk.is_qcow2) {
    fail("bad-value", "{} is {} qcow2 file\n  a disk is raw unless its name ends with .qcow2",
         disk.file.native(), disk.is_qcow2 ? "no" : "a");
  }
}

// The image's own command line counts unless the user's has it too.
std::optional<std::string> parameter_of(const vm::GuestRun& run, const char* name) {
  const std::optional<std::string> appended = parameter_value(run.appended, name);
  return appended ? appended : parameter_value(run.command_line, name);
}

bool asks_for_read_only(const vm::GuestRun& run) {
  bool is_read_only = false;
  for (const std::string& line : {run.command_line, run.appended}) {
    for (const std::string& word : command_line_words(line)) {
      if (word == "--") break;
      if (word == "ro" || word == "rw") is_read_only = word == "ro";
    }
  }
  return is_read_only;
}

// It is the first disk, and what the guest writes to it is thrown away.
void add_root_disk(const Bootable& bootable, vm::GuestRun& run) {
  const TempDir scratch;
  const BootDisk made = bootable.image.as_disk(bootable.tree, scratch);
  vm::VirtioDisk disk{.file = made.file, .serial = GUEST_ROOT_SERIAL};
  if (made.file.parent_path() == scratch.path()) {
    disk.nameless = std::make_shared<Fd>(open_file(made.file, O_RDONLY));
    disk.file = fmt::format("/proc/{}/fd/{}", getpid(), disk.nameless->get());
  }
  run.devices.disks.insert(run.devices.disks.begin(), disk);
  const std::optional<KernelConfig>& config = bootable.kernel.config;
  run.root = {made.filesystem, made.offset, parameter_of(run, "rootflags").value_or(""),
              asks_for_read_only(run), !config || config->support("DEVTMPFS_MOUNT") != Support::no};
}

// A kernel that finds no /sbin/init in a root filesystem tries a few more.
std::string usual_init(const OpenedImage& image, const Tree& tree) {
  std::string init = image.init(tree);
  if (image.is_initrd() || init != kRootInit) return init;
  for (const char* path : {kRootInit, "/etc/init", "/bin/init", "/bin/sh"}) {
    if (tree.walk(path).found()) return path;
  }
  return init;
}

std::string init_to_start(const Bootable& bootable, const vm::GuestRun& run) {
  const char* const parameter = run.root ? "init" : "rdinit";
  std::string path =
      (run.root ? parameter_of(run, parameter) : parameter_value(run.appended, parameter))
          .value_or(bootable.init);
  if (bootable.tree.walk(path).found()) return path;
  fail("no-init", "{} has no {} to start\n  name its init with --append {}=PATH",
       bootable.shown_name(), path, parameter);
}

std::string why_it_ended(const vm::GuestRun& run, const vm::GuestResult& guest) {
  const std::optional<std::string> panic = guest.panic();
  const bool init_is_due = guest.init_started && !guest.came_up;
  if (panic && guest.init_started) return *panic;
  if (init_is_due && guest.timed_out && !run.own_init->ready.empty()) {
    return fmt::format("the console did not print `{}` within {} s", run.own_init->ready,
                       run.own_init->seconds);
  }
  if (guest.timed_out) return "the guest hangs";
  return init_is_due && guest.has_shut_down()
             ? "the image's init shut the guest down before it was up"
             : "the guest stopped before it was done";
}

}  // namespace

Bootable Bootable::of(const OpenedImage& image, const Tree& tree, const Kernel& kernel) {
  const LoadedGuest* guest = image.igvm ? image.guests[0] : nullptr;
  return {image,  tree,
          kernel, guest != nullptr ? guest->entry_offset() : 0,
          guest,  usual_init(image, tree)};
}

std::string Bootable::shown_name() const {
  return name_of(image);
}

Kernel kernel_to_boot(const OpenedImage& image, const BootSettings& settings) {
  if (!settings.kernel().empty()) {
    require_input(settings.kernel(), kKernelFileCure);
    return read_kernel(settings.kernel());
  }
  if (image.igvm) return kernel_of(image.guests[0]->read_kernel(image.igvm->arch()));
  if (image.unified) return kernel_of(KernelImage::read(image.unified->kernel, image.name));
  if (!image.record) {
    fail("no-kernel",
         "{} is not a build directory, an IGVM file or a UKI, so it has no kernel to boot\n  {}",
         image.name, cure_for_no_kernel(image.file));
  }
  if (!image.record->has_kernel) {
    fail("no-kernel",
         "{} has no kernel to boot\n"
         "  pass --kernel FILE, or name one under `kernel` in the manifest, or to `pack inject`",
         name_of(image));
  }
  Kernel kernel = read_kernel(image.directory / kKernelName);
  if (const fs::path config = image.directory / kKernelConfigName;
      image.record->has_kernel_config) {
    kernel.config = KernelConfig::parse(read_file(config), config);
  }
  return kernel;
}

vm::GuestRun plan_boot(const Bootable& bootable, const BootSettings& settings, bool with_own_init,
                       uint64_t spare_memory) {
  const OpenedImage& image = bootable.image;
  vm::GuestRun run;
  run.kernel = vm::BootKernel::of(*bootable.kernel.image, bootable.entry_offset);
  run.appended = settings.append();
  run.devices = settings.devices();
  std::ranges::for_each(run.devices.disks, require_usable);
  run.command_line = image.command_line;
  if (image.is_initrd()) {
    run.initrd = image.bytes;
  } else {
    add_root_disk(bootable, run);
  }
  run.memory = spare_memory + (run.root ? kMemoryForRootFilesystem
                                        : vm::memory_to_boot(run.initrd, bootable.tree));
  if (bootable.igvm_guest != nullptr) vm::boot_like(*bootable.igvm_guest, run);
  run.memory = settings.memory().value_or(run.memory);
  run.cpus = settings.cpus().value_or(run.cpus);
  run.requested = settings.files_to_get();
  if (with_own_init) {
    run.own_init = {init_to_start(bootable, run), settings.ready(),
                    settings.timeout_seconds().value_or(kUsualTimeoutSeconds)};
  }
  choose_modules(bootable.tree, image.spare_modules(), bootable.kernel, run);
  return run;
}

vm::GuestResult boot(const Bootable& bootable, const vm::GuestRun& run) {
  std::vector<IgvmGuest> guests = bootable.image.planned_guests();
  for (const LoadedGuest* guest : bootable.image.guests) guests.push_back(*guest);
  const bool has_escape_key = run.console_user && run.console_user->is_terminal;
  note("booting", "booting {} in QEMU{}{}", bootable.shown_name(),
       has_escape_key ? "; Ctrl-A and then X ends it" : "", vm::what_was_not_run(guests, run));
  vm::GuestResult guest = vm::run_guest(run);
  std::ranges::for_each(guest.shortfalls, log_diagnostic);
  if (guest.never_settled && !run.console_user) {
    warn("never-settled",
         "the guest was still starting processes when the wait for it ended\n"
         "  --ready TEXT says when it is up");
  }
  return guest;
}

std::optional<Diagnostic> failure_of(const vm::GuestRun& run, const vm::GuestResult& guest) {
  const std::string more_memory =
      fmt::format("it had {}; --memory gives it more", human_size(run.memory));
  if (const std::optional<std::string> error = guest.unpacking_error()) {
    return {{"guest-memory",
             Severity::error,
             {},
             "the guest got only part of the image: " + *error,
             more_memory}};
  }
  if (guest.finished) return std::nullopt;
  Diagnostic failure{"guest-failed", Severity::error, {}, {}, {}};
  if (guest.failure) {
    failure.cause = guest.failure->cause + (guest.failure->cure.empty() ? guest.last_words() : "");
    failure.cure = guest.failure->cure;
    return failure;
  }
  failure.cause = why_it_ended(run, guest) + guest.last_words();
  if (contains(guest.console, "Out of memory") || contains(guest.console, "deadlocked on memory")) {
    failure.cure = more_memory;
  } else if (guest.init_started) {
    failure.cure = "`pack run` shows the whole console";
  } else if (guest.kernel_log.empty()) {
    failure.cure = "check that this kernel boots under QEMU; " + more_memory;
  }
  return failure;
}

}  // namespace pack::verify
