#include "verify/guest_recording.h"

#include <fcntl.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/process.h"
#include "formats/perfdata/stream_to_file.h"
#include "profile/model/report.h"
#include "tools/perf.h"

namespace pack::verify {
namespace {

// For the workload. The recording takes none of it.
constexpr uint64_t kRoomToWork = kGiB;
constexpr const char* kModuleList = "/proc/modules";

// A boot takes seconds, and perf's own word for this is "Workload failed".
void require_in_image(const Tree& tree, const std::string& program) {
  Strings known;
  for (const std::string_view folder : split(GUEST_PATH, ':')) {
    if (tree.read(contains(program, "/") ? program : fmt::format("{}/{}", folder, program))) return;
    for (const std::string& name : tree.list(folder)) {
      known.push_back(contains(program, "/") ? fmt::format("{}/{}", folder, name) : name);
    }
  }
  if (const std::string name = fs::path(program).filename();
      std::ranges::any_of(known, [&](const fs::path& one) { return one.filename() == name; })) {
    fail("not-in-image",
         "the image has no program `{}`\n  the command runs in the guest, so name it as `{}`",
         program, name);
  }
  fail("not-in-image",
       "the image has no program `{}`{}\n  no shell reads the command; for that, pass sh -c '...'",
       program, did_you_mean(program, known));
}

void require_perf(const Bootable& bootable) {
  const std::optional<Bytes> perf = bootable.tree.read(tools::perf_path(bootable.tree));
  if (!perf) {
    fail("no-perf",
         "{} has no perf to record with\n  build it with --with-perf-tools, or add it with `pack "
         "inject`",
         bootable.shown_name());
  }
  const Arch arch = bootable.kernel.image->arch.value_or(host_arch());
  if (const auto elf = ElfFile::open(*perf); elf && elf->arch() != arch) {
    fail("wrong-arch",
         "the kernel is for {}, but the perf of {} is for {}\n  pass a kernel for that with "
         "--kernel",
         to_string(arch), bootable.shown_name(), elf->machine_name());
  }
}

Strings recorder_command(const GuestRecordingOptions& options) {
  // Only this recorder is sure to know every flag.
  Strings command = words(
      fmt::format("{} -o /dev/fd/{} --ready-fd {}", GUEST_RECORDER, int{kStreamFd}, int{kReadyFd}));
  for (const std::string& event : options.events) command.insert(command.end(), {"-e", event});
  for (const auto& [flag, value] : {std::pair("-F", options.frequency),
                                    {"-g", options.call_graph},
                                    {"-p", options.attach.empty() ? "" : GUEST_PIDS}}) {
    if (!value.empty()) command.insert(command.end(), {flag, value});
  }
  if (options.with_waits) command.emplace_back("--wall");
  if (options.whole_guest || options.from_boot) command.emplace_back("-a");
  if (!options.command.empty()) command.emplace_back("--");
  command.insert(command.end(), options.command.begin(), options.command.end());
  return command;
}

vm::GuestRun plan_run(const Bootable& bootable, const BootSettings& settings,
                      const GuestRecordingOptions& options) {
  require_perf(bootable);
  // With no command, only the image's init can give the guest something to do.
  const bool with_own_init =
      settings.own_init() || options.command.empty() || !options.attach.empty();
  // An init may make programs, or move to another root.
  if (!with_own_init) require_in_image(bootable.tree, options.command[0]);
  vm::GuestRun run = plan_boot(bootable, settings, with_own_init, kRoomToWork);
  const unsigned limit = settings.timeout_seconds().value_or(kUsualTimeoutSeconds);
  run.command = recorder_command(options);
  run.command_seconds = options.duration_seconds.value_or(options.from_boot ? 0 : limit);
  run.timeout_seconds = run.command_seconds + kGraceSeconds + (with_own_init ? limit : 0);
  if (with_own_init) {
    run.own_init->attach = options.attach;
    run.own_init->from_boot = options.from_boot;
  }
  run.wanted = {"/tmp/perf-*.map", kModuleList};
  run.on_output = options.on_output;
  run.on_command_start = [&options] {
    let_interrupt_wait();
    if (!options.command.empty()) return;
    // Whoever drives the guest from outside waits for this line.
    const std::optional<unsigned> duration = options.duration_seconds;
    note("recording", "recording {}",
         duration ? fmt::format("for {} s", *duration) : "until the guest is up");
  };
  run.should_stop_command = [] {
    if (!is_interrupt_waiting()) return false;
    note("recording", "ending the recording; another Ctrl-C discards it");
    return true;
  };
  return run;
}

// A recording on its way from the guest.
class ArrivingRecording {
 public:
  explicit ArrivingRecording(fs::path path) : path_(std::move(path)) {}

  // Returns false if the host has no room for it.
  bool add(std::string_view part) {
    try {
      if (file_.get() < 0) file_ = open_file(path_, O_WRONLY | O_CREAT | O_TRUNC);
      write_all(file_.get(), part, "the recording");
    } catch (const Error& error) {
      write_error_ = error.diagnostic();
    }
    return !write_error_;
  }

  const std::optional<Diagnostic>& write_error() const { return write_error_; }

  // Nothing if too little has come.
  std::optional<Recording> read() const {
    try {
      return Recording::open(path_);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  fs::path path_;
  Fd file_;
  std::optional<Diagnostic> write_error_;
};

void save_guest_files(const vm::GuestResult& guest, const std::string& recording) {
  for (const auto& [path, data] : guest.files) {
    write_file(path == kModuleList
                   ? fs::path(recording + profile::kModulesEnding)
                   : fs::path(recording + profile::kJitFolderEnding) / fs::path(path).filename(),
               data);
  }
}

// pack reads the stream just as well, so a full disk must not cost the recording here.
void suit_stock_perf(const Recording& stream, const std::string& recording) {
  if (!stream.container.attrs.empty()) return;
  try {
    replace_file(recording, [&](const Sink& sink) { write_stream_as_file(stream, sink); });
    if (!stream.kallsyms.empty()) {
      replace_file(recording + profile::kKallsymsEnding, stream.kallsyms.view());
    }
  } catch (const Error& error) {
    warn("write-failed", "{}\n  the recording is kept, but stock perf may not read it",
         error.what());
  }
}

}  // namespace

Bytes program_in_guest(const Kernel& kernel) {
  return vm::guest_program(kernel.image->arch.value_or(host_arch()));
}

bool was_recorded_in_guest(const Bytes& recording) {
  return is_perf_data(recording.view()) && contains(recording.view(), GUEST_HOME "/");
}

RecordingEnd record_in_guest(const Bootable& bootable, const BootSettings& settings,
                             const GuestRecordingOptions& options, const fs::path& recording) {
  vm::GuestRun run = plan_run(bootable, settings, options);
  ArrivingRecording arriving(recording);
  run.on_stream = [&](std::string_view part) { return arriving.add(part); };
  const vm::GuestResult guest = boot(bootable, run);

  const std::optional<Diagnostic> failure =
      arriving.write_error() ? arriving.write_error() : failure_of(run, guest);
  const std::optional<Recording> stream = arriving.read();
  const bool has_samples = stream && stream->first_time <= stream->last_time;
  if (failure && (guest.unpacking_error() || !has_samples)) throw Error(*failure);
  if (guest.has_lost_its_target && !has_samples) {
    fail("no-samples",
         "{} ended before a sample was taken\n  -a records processes that come and go",
         options.attach);
  }
  // The command's own words are in there too, but only perf ends with this status when it fails.
  if (!failure && (!guest.command_started ||
                   (guest.status == 255 && contains(guest.output, "Workload failed: ")))) {
    fail("guest-failed",
         "perf made no recording in the guest{}\n  `pack verify --boot` checks the image",
         quote_tail(guest.output, 4));
  }
  if (stream && !arriving.write_error()) suit_stock_perf(*stream, recording);
  save_guest_files(guest, recording);
  return {{guest.status, guest.command_timed_out, {guest.received, guest.not_received}},
          failure,
          guest.was_told_to_stop && guest.command_timed_out,
          guest.has_lost_its_target};
}

}  // namespace pack::verify
