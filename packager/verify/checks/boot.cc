// A real kernel unpacks or mounts the image. Only the boot checks ever run anything from it.

#include "base/log.h"
#include "verify/checks/context.h"
#include "verify/guest_plan.h"
#include "vm/igvm_boot.h"
#include "vm/own_command_line.h"

namespace pack::verify {
namespace {

void compare_trees(const Context& context, const vm::GuestResult& guest, Findings& findings) {
  const char* const cure = "this kernel reads the image differently from what `pack ls` shows";
  for (const auto& [path, entry] : context.tree) {
    if (entry.origin == kBuiltIntoKernel) continue;
    const auto seen = guest.listing.find(path.str());
    if (seen == guest.listing.end()) {
      findings.fail(path.str() + " is missing in the guest", cure);
      continue;
    }
    Strings changes = differences(entry, seen->second.entry);
    std::erase(changes, "content");
    const std::optional<uint32_t> checksum = seen->second.checksum;
    if (entry.size() != seen->second.entry.size() ||
        (entry.unread_size == 0 && checksum && vm::guest_checksum(entry.data) != checksum)) {
      changes.emplace_back("content");
    }
    if (changes.empty()) continue;
    findings.fail(path.str() + " differs in the guest: " + join(changes, ", "), cure);
  }
}

// `which` starts each finding.
void judge_boot(const Context& context, const vm::GuestRun& run, const vm::GuestResult& guest,
                const std::string& which, Findings& findings) {
  if (guest.failure) {
    const Diagnostic failure = *failure_of(run, guest);
    return findings.fail(which + failure.cause, failure.cure);
  }
  if (!guest.finished && guest.timed_out) {
    return findings.add(Status::fail,
                        fmt::format("{}the guest did not finish within {:g} s{}", which,
                                    run.timeout_seconds, guest.last_words()),
                        "raise --timeout if the machine is slow", Verdict::unknown);
  }
  if (!guest.finished) {
    return findings.fail(
        which + "the guest stopped before it was done" + guest.last_words(),
        fmt::format(
            "check that this kernel boots under QEMU in {}, and runs programs from an initrd",
            human_size(run.memory)));
  }
  if (const std::optional<std::string> error = guest.unpacking_error()) {
    findings.fail(fmt::format("{}the kernel says: {}", which, *error),
                  fmt::format("see the checks `unpack` and `decompressors`; the guest had {}",
                              human_size(run.memory)));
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
    run.memory = context.subject.boot->settings.memory().value_or(run.memory);
    run.cpus = context.subject.boot->settings.cpus().value_or(run.cpus);
    note("booting", "booting it again, with the command line for isolation {}", guest.isolation);
    judge_boot(context, run, vm::run_guest(run),
               fmt::format("with isolation {}, ", guest.isolation), findings);
  }
}

std::string what_held(const Context& context, const vm::GuestRun& run,
                      const vm::GuestResult& guest) {
  const auto unread = std::ranges::count_if(
      guest.listing, [](const auto& listed) { return !listed.second.checksum; });
  return fmt::format(
      "kernel {} {} all {} as listed, under {}{}", context.subject.kernel->image->release,
      run.root ? fmt::format("mounted the {} filesystem and found", run.root->type) : "unpacked",
      count_of(context.tree.size(), "entry", "entries"), guest.accelerator,
      unread == 0 ? ""
                  : fmt::format("; it had no time to read the contents of {}",
                                count_of(static_cast<uint64_t>(unread), "file")));
}

}  // namespace

std::optional<vm::GuestRun> plan_test_boot(const Context& context, bool with_own_init,
                                           Findings& findings) {
  const Subject& subject = context.subject;
  const OpenedImage unnamed{{"the image", subject.image}};
  const OpenedImage& image = subject.opened != nullptr ? *subject.opened : unnamed;
  const bool is_igvm_file = subject.kernel_in_igvm_file != nullptr;
  try {
    return plan_boot({image, context.tree, *subject.kernel, subject.kernel_entry_offset,
                      is_igvm_file ? &subject.igvm_guests.at(0) : nullptr, subject.init},
                     subject.boot->settings, with_own_init);
  } catch (const Error& error) {
    if (!has({"missing-driver", "no-init"}, error.diagnostic().id)) throw;
    findings.fail(error.diagnostic().cause, error.diagnostic().cure);
    return std::nullopt;
  }
}

void deliver_files(const Context& context, const vm::GuestResult& guest, Findings& findings) {
  if (context.subject.boot->on_files) context.subject.boot->on_files(guest.received);
  for (const auto& [path, reason] : guest.not_received) {
    findings.fail(fmt::format("cannot get {}: {}", path, reason), "");
  }
}

CheckResult check_boot(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  if (!subject.boot) return not_applicable("not asked for: --boot");
  if (subject.kernel == nullptr || !subject.kernel->image) {
    fail("no-kernel",
         "--boot needs a kernel\n  pass --kernel FILE, or name one under `kernel` in the manifest");
  }
  const KernelImage& kernel = *subject.kernel->image;
  std::optional<vm::GuestRun> planned = plan_test_boot(context, false, findings);
  if (!planned) {
    context.guest.emplace();
    return findings.or_pass("");
  }
  vm::GuestRun& run = *planned;
  if (subject.boot->settings.own_init()) run.requested.clear();
  run.timeout_seconds = subject.boot->timeout_seconds;
  run.lists_tree = true;
  const vm::GuestRun unpacking_only = run;
  add_probe_recording(context, run);
  add_tool_trials(context, run);
  note("booting", "booting kernel {} in QEMU", kernel.release);
  const vm::GuestResult& guest = context.guest.emplace(vm::run_guest(run));

  judge_boot(context, run, guest, "", findings);
  if (guest.finished) deliver_files(context, guest, findings);
  if (subject.kernel_in_igvm_file != nullptr)
    boot_other_platforms(context, unpacking_only, findings);
  CheckResult result = findings.or_pass(what_held(context, run, guest));
  // The check `boot-init` runs that.
  if (subject.boot->settings.own_init()) run.own_init.emplace();
  result.summary += vm::what_was_not_run(subject.igvm_guests, run);
  if (result.summary.starts_with('\n')) result.summary.erase(0, 1);
  return result;
}

}  // namespace pack::verify
