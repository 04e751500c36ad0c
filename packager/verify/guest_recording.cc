#include "verify/guest_recording.h"

#include "base/log.h"
#include "base/process.h"
#include "profile/model/report.h"
#include "tools/perf.h"
#include "vm/igvm_boot.h"

namespace pack::verify {
namespace {

// For the boot, and for perf to finish its file.
constexpr unsigned kGraceSeconds = 120;
constexpr uint64_t kRoomToRecord = kGiB;

// A boot takes seconds, and perf's own word for this is "Workload failed".
void require_in_image(const Tree& tree, const std::string& program) {
  Strings known;
  for (const std::string_view folder : split(GUEST_PATH, ':')) {
    if (tree.read(contains(program, "/") ? program : fmt::format("{}/{}", folder, program))) return;
    for (const std::string& name : tree.list(folder)) {
      known.push_back(contains(program, "/") ? fmt::format("{}/{}", folder, name) : name);
    }
  }
  fail("not-in-image",
       "the image has no program `{}`{}\n  no shell reads the command; for that, pass sh -c '...'",
       program, did_you_mean(program, known));
}

Strings recorder_command(const GuestRecordingOptions& options) {
  // Only this recorder is sure to know every flag.
  Strings command{std::string(GUEST_RECORDER), "-o", std::string(GUEST_RECORDING), "-X",
                  "--sample-cpu"};
  for (const std::string& event : options.events) command.insert(command.end(), {"-e", event});
  for (const auto& [flag, value] :
       {std::pair("-F", options.frequency), {"-g", options.call_graph}}) {
    if (!value.empty()) command.insert(command.end(), {flag, value});
  }
  command.emplace_back("--");
  command.insert(command.end(), options.command.begin(), options.command.end());
  return command;
}

std::string shown_name(const OpenedImage& image) {
  return image.record ? image.directory.native() : image.name;
}

vm::BootKernel kernel_to_boot(const OpenedImage& image, const std::string& named) {
  if (!named.empty()) return vm::BootKernel::of(KernelImage::read(read_file(named), named));
  if (image.igvm) {
    const LoadedGuest& guest = *image.guests[0];
    return vm::BootKernel::of(guest.read_kernel(image.igvm->arch()), guest.entry_offset());
  }
  if (!image.record) {
    fail("no-kernel",
         "{} is not a build directory or an IGVM file, so it has no kernel to boot\n"
         "  pass --kernel FILE, or the folder that `pack build --with-perf-tools` wrote",
         image.name);
  }
  if (image.record->has_kernel) return kernel_to_boot(image, image.directory / kKernelName);
  fail("no-kernel",
       "{} has no kernel to boot\n  pass --kernel FILE, or name one under `kernel` in the manifest",
       shown_name(image));
}

vm::GuestRun plan_run(const OpenedImage& image, const Tree& tree,
                      const GuestRecordingOptions& options) {
  vm::GuestRun run;
  run.kernel = kernel_to_boot(image, options.kernel);
  const std::optional<Bytes> perf = tree.read(tools::kPerfPath);
  if (!perf) {
    fail("no-perf", "{} has no perf to record with\n  build it with --with-perf-tools",
         shown_name(image));
  }
  if (const auto elf = ElfFile::open(*perf); elf && elf->arch() != run.kernel.arch) {
    fail("wrong-arch",
         "the kernel is for {}, but the perf of {} is for {}\n  pass a kernel for that with "
         "--kernel",
         to_string(run.kernel.arch), shown_name(image), elf->machine_name());
  }
  require_in_image(tree, options.command[0]);

  if (image.igvm) vm::boot_like(*image.guests[0], run);
  run.initrd = image.bytes;
  run.memory = options.memory.value_or(vm::memory_to_boot(image.bytes, tree) + kRoomToRecord);
  run.cpus = options.cpus.value_or(run.cpus);
  run.command = recorder_command(options);
  run.command_seconds = options.timeout_seconds;
  run.timeout_seconds = options.timeout_seconds + kGraceSeconds;
  run.wanted = {std::string(GUEST_RECORDING) + "*", "/tmp/perf-*.map"};
  run.on_output = options.on_output;
  return run;
}

void save(const vm::GuestResult& guest, const fs::path& recording) {
  for (const auto& [path, data] : guest.files) {
    const fs::path folder = path.starts_with(GUEST_RECORDING)
                                ? recording.parent_path()
                                : fs::path(recording.native() + profile::kJitFolderEnding);
    write_file(folder / fs::path(path).filename(), data);
  }
}

}  // namespace

bool was_recorded_in_guest(const Bytes& recording) {
  return is_perf_data(recording.view()) && contains(recording.view(), GUEST_RECORDING);
}

CommandEnd record_in_guest(const OpenedImage& image, const Tree& tree,
                           const GuestRecordingOptions& options, const fs::path& recording) {
  const vm::GuestRun run = plan_run(image, tree, options);
  std::vector<IgvmGuest> guests = image.planned_guests();
  for (const LoadedGuest* guest : image.guests) guests.push_back(*guest);
  note("booting", "booting {} in QEMU\n{}", shown_name(image), vm::what_was_not_run(guests, run));
  const vm::GuestResult guest = vm::run_guest(run);
  std::ranges::for_each(guest.shortfalls, log_diagnostic);
  const std::string more_memory = fmt::format(
      "it had {} for itself and the recording; --memory gives it more", human_size(run.memory));
  if (const std::optional<std::string> error = guest.unpacking_error()) {
    fail("guest-memory", "the guest got only part of the image: {}\n  {}", *error, more_memory);
  }
  if (!guest.finished) {
    fail("guest-failed", "the guest {}{}\n  {}",
         guest.timed_out ? "hangs" : "stopped before it was done", guest.last_words(), more_memory);
  }
  // The command's own words are in there too, but only perf ends with this status when it fails.
  const auto perf_says = [&](const char* words) {
    return guest.status == 255 && contains(guest.output, words);
  };
  if (perf_says("failed to write perf data")) {
    fail("guest-memory",
         "the recording filled the guest's memory\n"
         "  {}, and --frequency or `--call-graph fp` needs less",
         more_memory);
  }
  const auto recorded = guest.files.find(GUEST_RECORDING);
  if (recorded == guest.files.end() || recorded->second.empty() || perf_says("Workload failed: ")) {
    fail("guest-failed",
         "perf made no recording in the guest{}\n  `pack verify --boot` checks the image",
         quote_tail(guest.output, 4));
  }
  save(guest, recording);
  return {guest.status, guest.command_timed_out};
}

}  // namespace pack::verify
