// Will the OpenHCL guest have room, and can anyone start perf in it?

#include "checks/context.h"
#include "igvm/memory.h"

namespace pack {

CheckResult check_igvm(Context& context) {
  const Subject& subject = context.subject;
  if (subject.igvm_guests.empty()) return skipped("no OpenHCL guest is known");
  const uint64_t unpacking = ram_to_unpack(subject.image_size.value_or(0),
                                           resident_size(context.tree), context.tree.size());
  Findings findings;
  const bool all_gzip = std::ranges::all_of(
      subject.codecs, [](Codec codec) { return codec == Codec::gzip || codec == Codec::none; });
  if (!all_gzip && !context.kernel_support("initrd")) {
    findings.warn("OpenHCL's stock kernel unpacks only gzip, and this kernel's config is not known",
                  "use gzip, or name the config");
  }
  Strings shown;
  for (const IgvmGuest& guest : subject.igvm_guests) {
    shown.push_back(fmt::format("isolation {} with {}", guest.isolation, human_size(guest.memory)));
    if (subject.perf == PerfExpectation::present && guest.isolation != "none" &&
        !guest.has_confidential_debug()) {
      findings.fail(fmt::format("the {} guest is isolated and confidential debugging is off, so "
                                "nobody can start perf in it",
                                guest.isolation),
                    fmt::format("`pack build --confidential-debug` adds {}. The host can then run "
                                "anything in the guest and read its secrets, so never ship that",
                                kConfidentialDebug));
    }
    if (subject.perf == PerfExpectation::absent && guest.has_confidential_debug()) {
      findings.warn(
          fmt::format("confidential debugging is on for isolation {}, so the host can read the "
                      "guest's secrets",
                      guest.isolation),
          fmt::format("for production, take {} off its command line", kConfidentialDebug));
    }
    // A dry run has no image yet, and so has not raised the memory either.
    if (subject.image_size && guest.memory < unpacking) {
      findings.fail(fmt::format("the guest with isolation {} has {}, but unpacking alone takes {}",
                                guest.isolation, human_size(guest.memory), human_size(unpacking)),
                    "raise `memory_page_count`, as `pack build` does by itself");
    }
  }
  return findings.or_pass(join(shown, "; "));
}

}  // namespace pack
