// The only checks that run anything: a real kernel unpacks the image, and the image's own perf
// records a probe, whose stacks the host's perf must name from the bundle.

#include <algorithm>

#include "base/log.h"
#include "base/process.h"
#include "checks/context.h"
#include "elf/strip.h"
#include "tools/perf.h"

namespace pack {
namespace {

constexpr const char* kRecording = "/.pack-boot/perf.data";
constexpr const char* kGuestKallsyms = "/.pack-boot/perf.data.kallsyms";
constexpr size_t kFewestSamples = 20;

bool should_record(const Context& context) {
  return context.subject.perf != PerfExpectation::absent && context.tree.read(kPerfPath);
}

bool has_own_recorder(const Context& context) {
  return context.tree.read(kRecorderPath).has_value();
}

Strings recording_command(const Context& context, Arch arch) {
  const std::string recorder = has_own_recorder(context) ? kRecorderPath : kSpareRecorder;
  // The host's perf seldom unwinds DWARF stacks of another architecture.
  return {recorder, "-o",     kRecording, "--call-graph", arch == host_arch() ? "dwarf" : "fp",
          "--",     recorder, "--probe"};
}

void compare_trees(const Context& context, const GuestResult& guest, Findings& findings) {
  const char* const cure = "this kernel unpacks the image differently from what `pack ls` shows";
  for (const auto& [path, entry] : context.tree) {
    const auto seen = guest.listing.find(path.str());
    if (seen == guest.listing.end()) {
      if (entry.origin != kBuiltIntoKernel) {
        findings.fail(path.str() + " is missing in the guest", cure);
      }
      continue;
    }
    Strings changes = differences(entry, seen->second.entry);
    std::erase(changes, "content");
    if (entry.size() != seen->second.entry.size() ||
        (entry.unread_size == 0 && guest_checksum(entry.data) != seen->second.checksum)) {
      changes.emplace_back("content");
    }
    if (!changes.empty() && entry.origin != kBuiltIntoKernel) {
      findings.fail(fmt::format("{} differs in the guest: {}", path.str(), join(changes, ", ")),
                    cure);
    }
  }
}

struct Frame {
  uint64_t address;
  std::string name;
  bool in_kernel;
};
// The leaf comes first.
using Stack = std::vector<Frame>;

std::vector<Stack> name_stacks(const fs::path& recording, const fs::path& bundle,
                               const TempDir& scratch) {
  const std::string script =
      run_or_fail({.argv = {"perf", "--buildid-dir", fs::absolute(bundle), "script", "--force",
                            "--no-inline", "-F", "ip,sym,dso", "-i", recording},
                   .package = "linux-perf",
                   .directory = scratch.path(),
                   .environment = {"HOME=" + scratch.path().native(), "PERF_CONFIG=/dev/null",
                                   "DEBUGINFOD_URLS"}});
  std::vector<Stack> stacks(1);
  for (const std::string_view line : split(script, '\n')) {
    const Strings fields = words(line);
    if (fields.size() >= 3) {
      const uint64_t address = parse_number(fields[0], 16).value_or(0);
      stacks.back().push_back({address, fields[1], address >> 63 != 0});
    } else if (!stacks.back().empty()) {
      stacks.emplace_back();
    }
  }
  stacks.pop_back();
  return stacks;
}

bool has_probe_chain(const Stack& stack) {
  auto at = stack.begin();
  for (const char* name :
       {"pack_probe_leaf", "pack_probe_middle", "pack_probe_outer", "probe_main", "main"}) {
    at = std::ranges::find(at, stack.end(), name, &Frame::name);
  }
  return at != stack.end();
}

// An image that another tool made has neither our probe nor, as a rule, a bundle.
fs::path bundle_for_probe(const Context& context, Arch arch, const TempDir& scratch) {
  const Subject& subject = context.subject;
  if (subject.bundle != nullptr && has_own_recorder(context)) return subject.bundle_directory;
  Bundle bundle;
  for (const Bytes& probe :
       {guest_program(arch), context.tree.read(kRecorderPath).value_or(Bytes())}) {
    const std::optional<ElfFile> elf = ElfFile::open(probe);
    if (!elf) continue;
    bundle.add(bundle_key(*elf), {BundleItem::Kind::file,
                                  "probe",
                                  holds_of(*elf),
                                  without_mapping_symbols(*elf).data(),
                                  {}});
  }
  const Kernel& kernel = *subject.kernel;
  if (subject.bundle != nullptr) {
    if (const BundleItem* item = subject.bundle->find(kernel.build_id)) {
      bundle.add(kernel.build_id, *item);
    }
  } else if (!kernel.build_id.empty()) {
    bundle.add(
        kernel.build_id,
        {BundleItem::Kind::kernel, kernel.release, Holds::names, {}, Bytes(kernel.symbols.text())});
  }
  bundle.write(scratch / "symbols");
  return scratch / "symbols";
}

// Each kernel name is compared with what the running kernel itself calls that address.
CheckResult judge_stacks(const std::vector<Stack>& stacks, const KernelSymbols& truth) {
  Findings findings;
  size_t in_probe = 0;
  size_t whole = 0;
  size_t with_kernel = 0;
  Stack example;
  for (const Stack& stack : stacks) {
    size_t named_in_kernel = 0;
    for (const Frame& frame : stack) {
      if (!frame.in_kernel || frame.name == "[unknown]") continue;
      ++named_in_kernel;
      const Strings names = truth.names_at(frame.address);
      if (names.empty() || has(names, frame.name)) continue;
      findings.fail(fmt::format("a kernel frame came back as {}, but the guest calls it {}",
                                frame.name, names[0]),
                    "the bundle's kernel names are not this kernel's: build it again");
    }
    const bool in_exec = std::ranges::any_of(
        stack, [](const Frame& f) { return contains(f.name, "execve") || f.name == "do_exit"; });
    if (!in_exec) ++in_probe;
    if (!has_probe_chain(stack)) continue;
    ++whole;
    if (named_in_kernel < 2) continue;
    ++with_kernel;
    if (example.empty()) example = stack;
  }
  if (in_probe < kFewestSamples) {
    findings.fail(
        fmt::format("perf took only {} of the probe", count_of(in_probe, "sample")),
        "the guest's timer or counters do not drive sampling; try CONFIG_HIGH_RES_TIMERS=y");
  } else if (whole * 4 < in_probe * 3) {
    findings.fail(
        fmt::format("only {} of {} samples have the probe's call chain by name", whole, in_probe),
        "the bundle must be the one that was built with this image");
  } else if (with_kernel * 4 < whole) {
    findings.fail(fmt::format("only {} of {} samples have named kernel frames under the probe",
                              with_kernel, whole),
                  "the bundle must hold this kernel's names, and the kernel needs an unwinder");
  }
  return findings.or_pass(
      fmt::format("{} of {} samples are named from main to pack_probe_leaf, and {} on into the "
                  "kernel, as far as {}",
                  whole, in_probe, with_kernel, example.empty() ? "" : example[0].name));
}

}  // namespace

CheckResult check_boot(Context& context) {
  const Subject& subject = context.subject;
  if (!subject.boot) return skipped("not asked for: --boot");
  if (subject.kernel == nullptr || !subject.kernel->image || subject.kernel->image->file.empty()) {
    fail("--boot needs a kernel\n  pass --kernel FILE, or name one under `kernel` in the manifest");
  }
  const KernelImage& kernel = *subject.kernel->image;
  const Arch arch = kernel.arch.value_or(host_arch());
  GuestRun run{arch,
               kernel.file,
               subject.image,
               context.tree.file_bytes() + 4096 * context.tree.size(),
               {},
               {kRecording, kGuestKallsyms},
               subject.boot->timeout_seconds};
  if (should_record(context)) {
    require_program("perf", "linux-perf");
    run.command = recording_command(context, arch);
  }
  add_tool_trials(context, run);
  note("booting kernel {} in QEMU", kernel.release);
  const GuestResult& guest = context.guest.emplace(run_guest(run));

  Findings findings;
  if (!guest.finished) {
    const size_t panic = guest.console.find("Kernel panic");
    const std::string_view telling =
        std::string_view(guest.console).substr(0, guest.console.find('\n', panic));
    findings.fail(
        (guest.timed_out
             ? fmt::format("the guest did not finish within {:g} s", run.timeout_seconds)
             : "the guest stopped before it was done") +
            quote_tail(telling, 6),
        guest.timed_out
            ? "raise --timeout if the machine is slow"
            : "check that this kernel boots under QEMU, and runs programs from an initrd");
    return findings.or_pass("");
  }
  const std::string log = guest.kernel_log + guest.console;
  for (const std::string_view line : split(log, '\n')) {
    for (const char* sign : {"Initramfs unpacking failed", "rootfs image is not initramfs"}) {
      if (contains(line, sign)) {
        findings.fail(fmt::format("the kernel says: {}", trim(line.substr(line.find(sign)))),
                      "see the checks `unpack` and `decompressors`");
      }
    }
  }
  compare_trees(context, guest, findings);
  return findings.or_pass(
      fmt::format("kernel {} unpacked all {} as listed, under {}", kernel.release,
                  count_of(context.tree.size(), "entry", "entries"), guest.accelerator));
}

CheckResult check_boot_stacks(Context& context) {
  if (!context.guest) return skipped("not asked for: --boot");
  if (context.subject.perf == PerfExpectation::absent) {
    return skipped("a production image has no perf to record with");
  }
  GuestResult& guest = *context.guest;
  if (!guest.finished) return skipped("the guest did not finish");
  Findings findings;
  if (!should_record(context)) {
    findings.fail("there is no perf in the image to record with",
                  "build it with --with-perf-tools, or pass --without-perf-tools to test only that "
                  "it unpacks");
  } else if (guest.status != 0 || guest.files[kRecording].empty()) {
    findings.fail(fmt::format("recording in the guest failed with status {}{}", guest.status,
                              quote_tail(guest.output, 6)),
                  "see the checks `perf` and `kernel-config`");
  }
  if (!findings.empty()) return findings.or_pass("");

  const TempDir scratch;
  write_file(scratch / "perf.data", guest.files[kRecording]);
  const Arch arch =
      context.subject.kernel->image.value_or(KernelImage()).arch.value_or(host_arch());
  return judge_stacks(
      name_stacks(scratch / "perf.data", bundle_for_probe(context, arch, scratch), scratch),
      KernelSymbols::parse(guest.files[kGuestKallsyms]));
}

}  // namespace pack
