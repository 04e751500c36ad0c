#include "vm/guest_run.h"

#include <fcntl.h>

#include <random>

#include "base/log.h"
#include "base/process.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"
#include "vm/own_command_line.h"
#include "vm/qemu.h"
#include "vm/result_pages.h"

namespace pack::vm {
namespace {

constexpr size_t kKeptOutput = 64 * kKiB;

Bytes nul_terminated(const Strings& items) {
  std::string text;
  for (const std::string& item : items) text.append(item).push_back('\0');
  return Bytes(std::move(text));
}

// Our archive goes first: it then runs even if the image's own fails to unpack, and a bootconfig
// stays at the end, where the kernel looks for it.
void write_boot_image(const GuestRun& run, const std::string& key, const fs::path& path) {
  Tree tree;
  lay(tree, ImagePath(GUEST_INIT), Entry::file(guest_program(run.kernel.arch), 0755));
  lay(tree, ImagePath(GUEST_RECORDER), Entry::symlink("init"));
  lay(tree, ImagePath(GUEST_CALLER), Entry::symlink("init"));
  for (size_t i = 0; i < run.trials.size(); ++i) {
    Strings fields{fmt::format("{:.0f}", run.timeout_seconds / 2 + 1), run.trials[i].input};
    fields.insert(fields.end(), run.trials[i].command.begin(), run.trials[i].command.end());
    lay(tree, ImagePath(ORDER_TRIAL + std::to_string(i)), Entry::file(nul_terminated(fields)));
  }
  if (run.lists_tree) lay(tree, ImagePath(ORDER_LIST), Entry::file(Bytes()));
  lay(tree, ImagePath(ORDER_SECONDS), Entry::file(Bytes(std::to_string(run.command_seconds))));
  lay(tree, ImagePath(ORDER_KEY), Entry::file(Bytes(key)));
  lay(tree, ImagePath(ORDER_COMMAND), Entry::file(nul_terminated(run.command)));
  lay(tree, ImagePath(ORDER_WANTED), Entry::file(nul_terminated(run.wanted)));
  const Fd file = open_file(path, O_WRONLY | O_CREAT);
  const Sink sink = [&](std::string_view data) { write_all(file.get(), data, path.native()); };
  write_initrd(tree, {Codec::none}, 0, sink);
  run.initrd.stream(sink);
}

std::map<std::string, GuestEntry> parse_listing(std::string_view text) {
  std::map<std::string, GuestEntry> listing;
  const std::vector<std::string_view> fields = split(text, '\0');
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    const Strings numbers = words(fields[i + 1]);
    if (numbers.size() != 7 || fields[i].starts_with(GUEST_HOME)) continue;
    const auto number = [&](size_t n, int base = 10) {
      return static_cast<uint32_t>(parse_number(numbers[n], base).value_or(0));
    };
    GuestEntry& seen = listing[std::string(fields[i])];
    seen.entry.type = type_of_mode(number(0, 8)).value_or(EntryType::file);
    seen.entry.mode = number(0, 8) & 07777;
    seen.entry.uid = number(1);
    seen.entry.gid = number(2);
    seen.entry.unread_size = seen.entry.is_file() ? number(3) : 0;
    seen.entry.major = number(4);
    seen.entry.minor = number(5);
    seen.entry.target = fields[i + 2];
    seen.checksum = number(6);
  }
  return listing;
}

std::vector<Diagnostic> shortfalls_of(const GuestRun& run,
                                      std::map<std::string, std::string>& records) {
  std::vector<Diagnostic> found;
  const auto add = [&](DiagnosticId id, const std::string& cause, const char* cure) {
    found.push_back({std::string(id.name), Severity::warning, {}, cause, cure});
  };
  const uint64_t processors = parse_number(records[RESULT_PROCESSORS]).value_or(0);
  if (processors < run.cpus) {
    add(DiagnosticId("processors-missing"),
        fmt::format("the kernel started {} of its {} processors", processors, run.cpus),
        "see its CONFIG_SMP and CONFIG_NR_CPUS; without ACPI it also needs CONFIG_X86_MPPARSE, "
        "and finds 20 at most");
  }
  const uint64_t nanoseconds = parse_number(records[RESULT_TIMER_RESOLUTION]).value_or(0);
  if (nanoseconds > 1000 && !run.command.empty()) {
    add(DiagnosticId("coarse-clock"),
        fmt::format(
            "the guest's timers fire only {} times a second, so `cpu-clock` samples no faster",
            1'000'000'000 / nanoseconds),
        "the kernel needs CONFIG_HIGH_RES_TIMERS=y");
  }
  return found;
}

}  // namespace

uint32_t guest_checksum(const Bytes& data) {
  uint32_t sum = 0;
  data.stream(
      [&](std::string_view piece) { sum = add_to_checksum(sum, piece.data(), piece.size()); });
  return sum;
}

Bytes guest_program(Arch arch) {
  return shipped_program(arch, "pack-record");
}

std::string GuestResult::last_words() const {
  return quote_tail(
      std::string_view(console).substr(0, console.find('\n', console.find("Kernel panic"))), 6);
}

std::optional<std::string> GuestResult::unpacking_error() const {
  const std::string log = kernel_log + console;
  for (const char* sign : {"Initramfs unpacking failed", "rootfs image is not initramfs"}) {
    if (const size_t at = log.find(sign); at != std::string::npos) {
      return std::string(trim(log.substr(at, log.find('\n', at) - at)));
    }
  }
  return std::nullopt;
}

uint64_t memory_to_boot(const Bytes& initrd, const Tree& tree) {
  // The root filesystem may take only half of the memory.
  return 512 * kMiB + 2 * initrd.size() + 5 * (tree.file_bytes() + 4 * kKiB * tree.size()) / 2;
}

std::function<GuestResult(const GuestRun&)> run_guest = [](const GuestRun& run) {
  std::random_device random;
  const std::string key = fmt::format("{:08x}{:08x}", random(), random());
  const TempDir scratch;
  write_boot_image(run, key, scratch / "initrd");
  write_file(scratch / "kernel",
             run.kernel.for_qemu(run.memory, fs::file_size(scratch / "initrd")));

  GuestResult result;
  std::map<std::string, std::string> records;
  ResultPages pages(key, [&](std::string_view name, std::string_view part) {
    if (name != RESULT_OUTPUT && name != RESULT_ERRORS) {
      records[std::string(name)] += part;
      return;
    }
    if (run.on_output) run.on_output(name == RESULT_ERRORS, part);
    result.output += part;
    if (result.output.size() > 2 * kKeptOutput)
      result.output.erase(0, result.output.size() - kKeptOutput);
  });
  const MachineOutcome outcome = run_machine(
      {run.kernel.arch, scratch / "kernel", scratch / "initrd",
       fmt::format("rdinit={} {}", GUEST_INIT, OwnCommandLine(run.command_line).kept), run.memory,
       run.cpus, run.timeout_seconds, [&](const GuestMemory& memory, double seconds) {
         if (!run.on_output && seconds > 5) progress("the guest has run for {:.0f} s", seconds);
         pages.collect(memory);
       }});

  result.timed_out = outcome.timed_out;
  result.accelerator = outcome.accelerator;
  result.console = outcome.console;
  result.finished = records.contains(RESULT_END);
  result.command_timed_out = records.contains(RESULT_STOPPED);
  result.listing = parse_listing(records[RESULT_LISTING]);
  result.kernel_log = records[RESULT_KERNEL_LOG];
  result.status = static_cast<int>(parse_number(records[RESULT_STATUS]).value_or(0));

  for (size_t i = 0; i < run.trials.size(); ++i) {
    const std::string name = ORDER_TRIAL + std::to_string(i);
    const std::optional<uint64_t> status = parse_number(records[name + RESULT_TRIAL_STATUS]);
    result.trials.push_back({static_cast<int>(status.value_or(1)), !status, records[name]});
  }
  if (result.finished) result.shortfalls = shortfalls_of(run, records);
  for (auto& [name, data] : records) {
    if (name.starts_with('/')) result.files[name] = std::move(data);
  }
  return result;
};

}  // namespace pack::vm
