// Will the IGVM guest start and have room, and can anyone start perf in it?

#include "checks/context.h"
#include "igvm/memory.h"
#include "igvm/start.h"

namespace pack {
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
    findings.warn(fmt::format("confidential debugging is on for isolation {}, so the host can read "
                              "the guest's secrets",
                              guest.isolation),
                  fmt::format("for production, take {} off its command line", kConfidentialDebug));
  }
  if (policy_allows_debugging(guest.isolation, guest.policy).value_or(false)) {
    findings.warn(fmt::format("the {} policy allows debugging, so the host can read the guest's "
                              "memory",
                              guest.isolation),
                  "for production, set `enable_debug` to false");
  }
}

}  // namespace

CheckResult check_igvm(Context& context) {
  const Subject& subject = context.subject;
  if (subject.igvm_guests.empty()) return skipped("no IGVM guest is known");
  const uint64_t unpacking = ram_to_unpack(subject.image_size.value_or(0),
                                           resident_size(context.tree), context.tree.size());
  Findings findings;
  const bool all_gzip = std::ranges::all_of(
      subject.codecs, [](Codec codec) { return codec == Codec::gzip || codec == Codec::none; });
  if (!all_gzip && subject.igvm_guests[0].is_openhcl() && !context.kernel_support("initrd")) {
    findings.warn("OpenHCL's stock kernel unpacks only gzip, and this kernel's config is not known",
                  "use gzip, or name the config");
  }
  Strings shown;
  for (const IgvmGuest& guest : subject.igvm_guests) {
    shown.push_back("isolation " + guest.isolation +
                    (guest.memory > 0 ? " with " + human_size(guest.memory) : ""));
    judge_debugging(guest, subject.perf, findings);
    // A plan may yet get another kernel, or serve only some of its platforms. --igvm refuses it.
    if (const std::optional<StartObstacle> obstacle = start_obstacle(guest, subject.kernel)) {
      findings.add(subject.is_igvm_file && obstacle->is_certain ? Status::fail : Status::warn,
                   obstacle->cause, obstacle->cure);
    }
    // A dry run has no image yet, and so has not raised the memory either.
    if (subject.image_size && guest.memory > 0 && guest.memory < unpacking) {
      findings.fail(fmt::format("the guest with isolation {} has {}, but unpacking alone takes {}",
                                guest.isolation, human_size(guest.memory), human_size(unpacking)),
                    "raise `memory_page_count`, as `pack build` does by itself");
    }
  }
  return findings.or_pass(join(shown, "; "));
}

}  // namespace pack
