#include "formats/igvm/start.h"

namespace pack::inline formats {
namespace {

// What a kernel needs in order to run under one kind of isolation.
struct IsolationSupport {
  const char* name;
  const char* option;
  // A function that the option has built in since Linux 5.19, which brought both.
  const char* function;
};
constexpr IsolationSupport kSnp{"SNP", "AMD_MEM_ENCRYPT", "snp_set_memory_shared"};
constexpr IsolationSupport kTdx{"TDX", "INTEL_TDX_GUEST", "tdx_early_init"};
constexpr KernelVersion kFirstVersion{5, 19};

// The kernel's own names come first, since its config is only said to be its own.
Support support_in(const Kernel& kernel, const IsolationSupport& needed) {
  if (contains(kernel.symbols.text(), fmt::format(" {}\n", needed.function))) return Support::yes;
  if (!kernel.symbols.empty()) return Support::no;
  if (!kernel.config) return Support::unknown;
  if (kernel.config->version().value_or(kFirstVersion) < kFirstVersion) return Support::no;
  return kernel.config->support(needed.option);
}

std::optional<StartObstacle> isolation_obstacle(const IgvmGuest& guest, const Kernel* kernel,
                                                const std::string& subject) {
  // An inner guest runs under OpenHCL, which hides the isolation from it.
  if (!guest.is_hardware_isolated() || guest.role == IgvmGuest::Role::inner) return std::nullopt;
  if (guest.isolation == "snp" && guest.policy && (*guest.policy & kSnpMustBeSet) == 0) {
    return StartObstacle{subject + " cannot start: the firmware refuses a policy without bit 17",
                         fmt::format("add {} to `policy`", kSnpMustBeSet)};
  }
  if (kernel == nullptr) return std::nullopt;
  const IsolationSupport& needed = guest.isolation == "snp" ? kSnp : kTdx;
  const Support support = support_in(*kernel, needed);
  if (support == Support::yes) return std::nullopt;
  if (support == Support::unknown) {
    return StartObstacle{
        fmt::format("nothing tells whether the kernel has {} support, which {} needs", needed.name,
                    subject),
        "name its whole config with `kernel.config` or --kernel-config", false};
  }
  return StartObstacle{
      fmt::format("{} cannot start: its kernel has no {} support", subject, needed.name),
      fmt::format("use Linux {} or later, with CONFIG_{}=y", kFirstVersion.str(), needed.option)};
}

}  // namespace

std::vector<StartObstacle> start_obstacles(const IgvmGuest& guest, const Tree& tree,
                                           const Kernel* kernel) {
  const std::string subject = "the guest with isolation " + guest.isolation;
  if (!guest.has_registers) {
    return {{subject + " has no registers, so it cannot start",
             "use an image of type `openhcl`, or on x86_64 `snp_linux_direct`"}};
  }
  std::vector<StartObstacle> found;
  if (const auto obstacle = isolation_obstacle(guest, kernel, subject)) found.push_back(*obstacle);
  const Entry* init = tree.follow(guest.init());
  if ((init == nullptr || !init->is_executable()) && !guest.can_do_without_init()) {
    found.push_back({fmt::format("{} cannot start: it runs {}, which is no program in the image",
                                 subject, guest.init()),
                     "add that, or put `rdinit=` and the image's init on its command line"});
  }
  return found;
}

}  // namespace pack::inline formats
