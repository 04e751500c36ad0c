// A real kernel unpacks the image. This boot is all that ever runs anything from it.

#include "base/log.h"
#include "verify/checks/context.h"
#include "vm/igvm_boot.h"
#include "vm/own_command_line.h"

namespace pack::verify {
namespace {

void compare_trees(const Context& context, const vm::GuestResult& guest, Findings& findings) {
  const char* const cure = "this kernel unpacks the image differently from what `pack ls` shows";
  for (const auto& [path, entry] : context.tree) {
    if (entry.origin == kBuiltIntoKernel) continue;
    const auto seen = guest.listing.find(path.str());
    if (seen == guest.listing.end()) {
      findings.fail(path.str() + " is missing in the guest", cure);
      continue;
    }
    Strings changes = differences(entry, seen->second.entry);
    std::erase(changes, "content");
    if (entry.size() != seen->second.entry.size() ||
        (entry.unread_size == 0 && vm::guest_checksum(entry.data) != seen->second.checksum)) {
      changes.emplace_back("content");
    }
    if (changes.empty()) continue;
    findings.fail(path.str() + " differs in the guest: " + join(changes, ", "), cure);
  }
}

// `which` starts each finding.
void judge_boot(const Context& context, const vm::GuestRun& run, const vm::GuestResult& guest,
                const std::string& which, Findings& findings) {
  if (!guest.finished && guest.timed_out) {
    return findings.add(Status::fail,
                        fmt::format("{}the guest did not finish within {:g} s{}", which,
                                    run.timeout_seconds, guest.last_words()),
                        "raise --timeout if the machine is slow", Verdict::unknown);
  }
  if (!guest.finished) {
    return findings.fail(
        which + "the guest stopped before it was done" + guest.last_words(),
        "check that this kernel boots under QEMU, and runs programs from an initrd");
  }
  if (const std::optional<std::string> error = guest.unpacking_error()) {
    findings.fail(fmt::format("{}the kernel says: {}", which, *error),
                  "see the checks `unpack` and `decompressors`");
  }
  compare_trees(context, guest, findings);
  for (const Diagnostic& lack : guest.shortfalls) findings.warn(which + lack.cause, lack.cure);
}

// The platforms of one file share an image, but each may have a command line of its own.
void boot_other_platforms(const Context& context, vm::GuestRun run, Findings& findings) {
  Strings tried{vm::OwnCommandLine(run.command_line).kept};
  for (const IgvmGuest& guest : context.subject.igvm_guests) {
    const std::string line = vm::OwnCommandLine(guest.command_line).kept;
    if (has(tried, line)) continue;
    tried.push_back(line);
    vm::boot_like(guest, run);
    note("booting", "booting it again, with the command line for isolation {}", guest.isolation);
    judge_boot(context, run, vm::run_guest(run),
               fmt::format("with isolation {}, ", guest.isolation), findings);
  }
}

}  // namespace

CheckResult check_boot(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  if (!subject.boot) return not_applicable("not asked for: --boot");
  if (subject.kernel == nullptr || !subject.kernel->image) {
    fail("no-kernel",
         "--boot needs a kernel\n  pass --kernel FILE, or name one under `kernel` in the manifest");
  }
  const KernelImage& kernel = *subject.kernel->image;
  vm::GuestRun run;
  run.kernel = vm::BootKernel::of(kernel, subject.kernel_entry_offset);
  const bool is_igvm_file = subject.kernel_in_igvm_file != nullptr;
  if (is_igvm_file) vm::boot_like(subject.igvm_guests.at(0), run);
  run.initrd = subject.image;
  run.memory = vm::memory_to_boot(subject.image, context.tree);
  run.timeout_seconds = subject.boot->timeout_seconds;
  run.lists_tree = true;
  const vm::GuestRun unpacking_only = run;
  add_probe_recording(context, run);
  add_tool_trials(context, run);
  note("booting", "booting kernel {} in QEMU", kernel.release);
  const vm::GuestResult& guest = context.guest.emplace(vm::run_guest(run));

  judge_boot(context, run, guest, "", findings);
  if (is_igvm_file) boot_other_platforms(context, unpacking_only, findings);
  CheckResult result = findings.or_pass(
      fmt::format("kernel {} unpacked all {} as listed, under {}", kernel.release,
                  count_of(context.tree.size(), "entry", "entries"), guest.accelerator));
  result.summary +=
      (result.summary.empty() ? "" : "\n") + vm::what_was_not_run(subject.igvm_guests, run);
  return result;
}

}  // namespace pack::verify
