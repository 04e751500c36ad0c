// A real kernel unpacks the image. This boot is all that ever runs anything from it.

#include "base/log.h"
#include "checks/context.h"
#include "vm/igvm_boot.h"

namespace pack {
namespace {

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

}  // namespace

CheckResult check_boot(Context& context) {
  const Subject& subject = context.subject;
  if (!subject.boot) return skipped("not asked for: --boot");
  if (subject.kernel == nullptr || !subject.kernel->image) {
    fail("--boot needs a kernel\n  pass --kernel FILE, or name one under `kernel` in the manifest");
  }
  const KernelImage& kernel = *subject.kernel->image;
  GuestRun run;
  run.kernel = BootKernel::of(kernel, subject.kernel_entry_offset);
  if (subject.is_igvm_file) boot_like(subject.igvm_guests.at(0), run);
  run.initrd = subject.image;
  run.memory = memory_to_boot(subject.image, context.tree);
  run.timeout_seconds = subject.boot->timeout_seconds;
  run.lists_tree = true;
  add_probe_recording(context, run);
  add_tool_trials(context, run);
  note("booting kernel {} in QEMU", kernel.release);
  const GuestResult& guest = context.guest.emplace(run_guest(run));

  Findings findings;
  if (!guest.finished) {
    findings.fail(
        (guest.timed_out
             ? fmt::format("the guest did not finish within {:g} s", run.timeout_seconds)
             : "the guest stopped before it was done") +
            guest.last_words(),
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
  for (const std::string& shortfall : guest.shortfalls) findings.warn(shortfall, "");
  CheckResult result = findings.or_pass(
      fmt::format("kernel {} unpacked all {} as listed, under {}", kernel.release,
                  count_of(context.tree.size(), "entry", "entries"), guest.accelerator));
  result.message += "\n" + what_was_not_run(subject.igvm_guests, run);
  return result;
}

}  // namespace pack
