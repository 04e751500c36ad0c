// Will the IGVM guest start and have room, and can anyone start perf in it?

#include <algorithm>

#include "formats/igvm/memory.h"
#include "formats/igvm/start.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

void judge_debugging(const IgvmGuest& guest, PerfExpectation perf, Findings& findings) {
  if (perf == PerfExpectation::present && guest.is_openhcl() && guest.isolation != "none" &&
      !guest.has_confidential_debug()) {
    findings.fail(fmt::format("the {} guest is isolated and confidential debugging is off, so "
                              "nobody can start perf in it",
                              guest.isolation),
                  fmt::format("`pack build --confidential-debug` adds {}. The host can then run "
                              "anything in the guest and read its secrets, so never ship that",
                              kConfidentialDebug));
  }
  if (perf != PerfExpectation::absent) return;
  if (guest.has_confidential_debug()) {
    findings.fail(fmt::format("confidential debugging is on for isolation {}, so the host can read "
                              "the guest's secrets",
                              guest.isolation),
                  fmt::format("for production, take {} off its command line", kConfidentialDebug));
  }
  if (policy_allows_debugging(guest.isolation, guest.policy).value_or(false)) {
    findings.fail(fmt::format("the {} policy allows debugging, so the host can read the guest's "
                              "memory",
                              guest.isolation),
                  "for production, set `enable_debug` to false");
  }
}

void judge_kernel_in_file(const Kernel& own, const Kernel& checked, Findings& findings) {
  if (own.release.empty()) {
    findings.add(Status::warn, "no Linux kernel can be found in the file",
                 "see what it was made from", Verdict::unknown);
  } else if (own.build_id != checked.build_id || own.release != checked.release) {
    findings.add(
        Status::warn,
        "--kernel is not the kernel in the file, so the other checks do not speak for that",
        "leave the flag out to check what ships", Verdict::unknown);
  }
}

}  // namespace

CheckResult check_igvm(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  if (subject.igvm_guests.empty()) return not_applicable("no IGVM guest is known");
  const uint64_t unpacking = ram_to_unpack(subject.image_size.value_or(0),
                                           resident_size(context.tree), context.tree.size());
  const bool all_gzip = std::ranges::all_of(
      subject.codecs, [](Codec codec) { return codec == Codec::gzip || codec == Codec::none; });
  if (!all_gzip && subject.igvm_guests[0].is_openhcl() && !context.kernel_config) {
    findings.add(Status::warn,
                 "OpenHCL's stock kernel unpacks only gzip, and this kernel's config is not known",
                 "use gzip, or name the config", Verdict::unknown);
  }
  const Kernel* in_file = subject.kernel_in_igvm_file;
  if (in_file != nullptr) judge_kernel_in_file(*in_file, *subject.kernel, findings);
  Strings shown;
  for (const IgvmGuest& guest : subject.igvm_guests) {
    shown.push_back("isolation " + guest.isolation +
                    (guest.memory > 0 ? " with " + human_size(guest.memory) : ""));
    judge_debugging(guest, subject.perf, findings);
    // A plan may yet get another kernel, or serve only some of its platforms. --igvm refuses it.
    for (const auto& [cause, cure, is_certain] :
         start_obstacles(guest, context.tree, in_file != nullptr ? in_file : subject.kernel)) {
      findings.add(in_file != nullptr && is_certain ? Status::fail : Status::warn, cause, cure,
                   is_certain ? Verdict::no : Verdict::unknown);
    }
    if (subject.kernel == nullptr && guest.is_hardware_isolated()) {
      findings.leave_open("no kernel is known, so nothing says that it can run isolated");
    }
    // A dry run has no image yet, and so has not raised the memory either.
    const uint64_t least = least_memory(guest, context.arch.value_or(host_arch()), unpacking);
    if (guest.memory > 0 && !subject.image_size) {
      findings.leave_open("the image was not written, so nothing says that it fits");
    } else if (guest.memory > 0 && guest.memory < least) {
      findings.fail(fmt::format("the guest with isolation {} has {}, but its kernel and unpacking "
                                "alone take {}",
                                guest.isolation, human_size(guest.memory), human_size(least)),
                    "raise `memory_page_count`, as `pack build` does by itself");
    }
  }
  return findings.or_pass(join(shown, "; "));
}

}  // namespace pack::verify
