// The image's own perf has recorded a probe in the test boot. Its stacks must come out whole and
// named from the bundle alone.

#include <algorithm>
#include <set>

#include "base/process.h"
#include "profile/model/report.h"
#include "profile/model/summary.h"
#include "tools/perf.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

constexpr size_t kFewestSamples = 20;

bool should_record(const Context& context) {
  return context.subject.perf != PerfExpectation::absent &&
         context.tree.read(tools::perf_path(context.tree));
}

// An image that another tool made has neither our probe nor, as a rule, a bundle.
symbols::Bundle stand_ins(const Context& context, Arch arch) {
  const Subject& subject = context.subject;
  const std::optional<Bytes> recorder = context.tree.read(tools::kRecorderPath);
  symbols::Bundle bundle;
  if (subject.bundle != nullptr && recorder) return bundle;
  for (const Bytes& probe : {vm::guest_program(arch), recorder.value_or(Bytes())}) {
    if (const std::optional<ElfFile> elf = ElfFile::open(probe)) {
      bundle.add(symbols::bundle_key(*elf),
                 {symbols::BundleItem::Kind::file, recorder ? tools::kRecorderPath : GUEST_INIT,
                  symbols::holds_of(*elf), probe});
    }
  }
  const Kernel& kernel = *subject.kernel;
  if (subject.bundle == nullptr && !kernel.build_id.empty()) {
    bundle.add(kernel.build_id, {symbols::BundleItem::Kind::kernel,
                                 kernel.release,
                                 symbols::Holds::names,
                                 {},
                                 Bytes(kernel.symbols.text())});
  }
  return bundle;
}

// Each kernel name is compared with what the running kernel itself calls that address.
void compare_kernel_names(const Recording& recording, const profile::NameSources& sources,
                          const KallsymsTable& truth, Findings& findings) {
  const symbols::BundleItem* item = nullptr;
  for (const symbols::Bundle* bundle : sources.bundles) {
    if (item == nullptr) item = bundle->find(recording.kernel.build_id);
  }
  if (item == nullptr || truth.empty()) {
    return findings.leave_open("the kernel's names could not be compared with the guest's own");
  }
  std::set<uint64_t> addresses;
  recording.for_each_sample(1, [&](size_t, const Sample& sample) {
    sample.for_each_caller([&](Domain domain, uint64_t address, bool) {
      if (domain == Domain::kernel) addresses.insert(address);
    });
  });
  const symbols::Binary kernel(*item);
  const symbols::KernelNames names(recording.kernel, false, &kernel, {},
                                   [](const std::string&, const std::string&) { return nullptr; },
                                   {});
  for (const uint64_t address : addresses) {
    const std::string_view ours = names.locate(address).symbol;
    const Strings theirs = truth.names_at(address);
    if (ours.empty() || theirs.empty() || has(theirs, ours)) continue;
    return findings.fail(
        fmt::format("a kernel frame came back as {}, but the guest calls it {}", ours, theirs[0]),
        "the bundle's kernel names are not this kernel's: build it again");
  }
}

struct ProbeSamples {
  // Not those of its start or end.
  uint64_t in_probe = 0;
  uint64_t whole = 0;
  uint64_t with_kernel = 0;
  std::string hottest_in_kernel;
};

ProbeSamples count_samples(const profile::Profile& profile) {
  const profile::Summary summary(profile);
  ProbeSamples found;
  uint64_t most = 0;
  const auto name_of = [&](uint32_t frame) {
    return std::string_view(summary.functions[frame].name);
  };
  for (const auto& [stack, counts] : summary.stacks) {
    if (std::ranges::none_of(stack, [&](uint32_t frame) {
          return contains(name_of(frame), "execve") || name_of(frame) == "do_exit";
        })) {
      found.in_probe += counts.samples;
    }
    auto at = stack.begin();
    for (const char* name :
         {"main", "probe_main", "pack_probe_outer", "pack_probe_middle", "pack_probe_leaf"}) {
      at = std::ranges::find(at, stack.end(), name, name_of);
    }
    if (at == stack.end()) continue;
    found.whole += counts.samples;
    const auto is_named_in_kernel = [&](uint32_t frame) {
      return summary.functions[frame].kind == profile::FrameKind::kernel &&
             !name_of(frame).starts_with('[');
    };
    if (std::ranges::count_if(stack, is_named_in_kernel) < 2) continue;
    found.with_kernel += counts.samples;
    if (counts.samples > most) found.hottest_in_kernel = name_of(stack.back());
    most = std::max(most, counts.samples);
  }
  return found;
}

CheckResult judge(const ProbeSamples& found, Findings& findings) {
  const auto& [in_probe, whole, with_kernel, hottest] = found;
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
                  whole, in_probe, with_kernel, hottest));
}

CheckResult judge_recording(const Context& context, vm::GuestResult& guest, Findings& findings) {
  const Recording recording =
      Recording::read(Bytes(guest.files[GUEST_RECORDING]), "the probe's recording");
  const symbols::Bundle extra =
      stand_ins(context, context.subject.kernel->image->arch.value_or(host_arch()));
  profile::NameSources sources{.bundles = {&extra}, .with_inlined = false};
  if (context.subject.bundle != nullptr) sources.bundles.push_back(context.subject.bundle);
  compare_kernel_names(
      recording, sources,
      KallsymsTable::parse(
          guest.files[fmt::format("{}{}", GUEST_RECORDING, profile::kKallsymsEnding)]),
      findings);
  const bool has_samples = recording.first_time <= recording.last_time;
  return judge(
      has_samples ? count_samples(profile::make_profile(recording, sources, {})) : ProbeSamples(),
      findings);
}

}  // namespace

void add_probe_recording(const Context& context, vm::GuestRun& run) {
  if (!should_record(context)) return;
  const std::string recorder =
      context.tree.read(tools::kRecorderPath) ? tools::kRecorderPath : GUEST_RECORDER;

  run.command = {recorder, "-o", std::string(GUEST_RECORDING), "--", recorder, "--probe"};
  run.wanted.push_back(fmt::format("{}*", GUEST_RECORDING));
}

CheckResult check_boot_stacks(Context& context, Findings& findings) {
  if (!context.guest) return not_applicable("not asked for: --boot");
  if (context.subject.perf == PerfExpectation::absent) {
    return not_applicable("a production image has no perf to record with");
  }
  if (!should_record(context) && !context.subject.boot->must_record) {
    return not_applicable("the image has no perf to record with");
  }
  vm::GuestResult& guest = *context.guest;
  if (!guest.finished) return could_not_tell("the guest did not finish");
  const char* const cure = "see the checks `perf` and `kernel-config`";
  if (!should_record(context)) {
    findings.fail("there is no perf in the image to record with",
                  "build it with --with-perf-tools, or pass --without-perf-tools to test only that "
                  "it unpacks");
  } else if (guest.status != 0 || guest.files[GUEST_RECORDING].empty()) {
    findings.fail(fmt::format("recording in the guest failed with status {}{}", guest.status,
                              quote_tail(guest.output, 6)),
                  cure);
  } else {
    try {
      return judge_recording(context, guest, findings);
    } catch (const Error& error) {
      findings.add(Status::fail, error.what(), cure, Verdict::unknown);
    }
  }
  return findings.or_pass("");
}

}  // namespace pack::verify
