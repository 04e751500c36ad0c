// Will the kernel's frames have names, and the right ones?

#include "verify/checks/context.h"

namespace pack::verify {

CheckResult check_kernel_symbols(Context& context, Findings& findings) {
  const Subject& subject = context.subject;
  const auto indexed = context.index.kernel.value_or(symbols::DebuginfoIndex::KernelEntry());
  const Kernel none;
  const Kernel& kernel = subject.kernel != nullptr ? *subject.kernel : none;
  const std::string& id = kernel.build_id.empty() ? indexed.build_id : kernel.build_id;
  if (!indexed.build_id.empty() && indexed.build_id != id) {
    findings.fail(fmt::format("the kernel has build id {}, but the image was built for {}", id,
                              indexed.build_id),
                  "build the image again with this kernel");
    return findings.or_pass("");
  }
  if (subject.bundle == nullptr) return without_bundle(context);
  if (id.empty() && !kernel.image && kernel.symbols.empty()) {
    return could_not_tell("no kernel image is known");
  }
  if (!context.index_error.empty()) findings.leave_open("the index cannot be read");
  if (kernel.image && kernel.build_id.empty() && kernel.symbols.empty()) {
    findings.leave_open("the kernel has no build id or names to compare");
  }

  const symbols::BundleItem* item = subject.bundle->find(id);
  const KallsymsTable names = KallsymsTable::parse(item != nullptr ? item->kallsyms.view() : "");
  bool holds_another = false;
  for (const auto& [key, other] : subject.bundle->items()) {
    holds_another = holds_another || (other.kind == symbols::BundleItem::Kind::kernel && key != id);
  }
  const bool should_have_names =
      !id.empty() && (holds_another || !kernel.symbols.empty() ||
                      (!indexed.holds.empty() && indexed.holds != "nothing"));
  if (names.empty() && should_have_names) {
    findings.fail(fmt::format("the bundle has no names for this kernel, build id {}", id),
                  "use the kernel and the bundle of one build");
  } else if (names.empty()) {
    if (subject.perf != PerfExpectation::present) {
      return could_not_tell("the kernel's names are not known");
    }
    if (kernel.symbols.empty()) {
      findings.fail("no names were found in the kernel, so its frames would have none",
                    "set `kernel.debug` to its vmlinux, its System.map or its debug package");
    } else {
      findings.warn("no build id was found in the kernel, so the bundle cannot hold its names",
                    "set `kernel.debug` to its vmlinux, or give perf the FILE.kallsyms that "
                    "pack-record saves");
    }
  } else if (names.has_broken_lines() || !symbols::damage_of(*item).empty()) {
    findings.fail("what the bundle holds for the kernel is damaged", "build the bundle again");
  } else if (const auto function = kernel.symbols.disagreement(names)) {
    findings.fail(
        fmt::format("the bundle's kernel names are wrong: it and the kernel disagree on {}",
                    *function),
        "build the bundle again");
  }
  return findings.or_pass(fmt::format("the bundle has {} for kernel {}",
                                      count_of(names.size(), "name"),
                                      item != nullptr ? item->name : ""));
}

}  // namespace pack::verify
