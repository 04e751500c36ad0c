#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pack::inline formats {

constexpr const char* kConfidentialDebug = "OPENHCL_CONFIDENTIAL_DEBUG=1";
constexpr const char* kOpenhclInit = "/underhill-init";

// Bits of a guest's policy, as igvm_defs in microsoft/igvm has them.
constexpr uint64_t kSnpAllowsSmt = 1U << 16;
constexpr uint64_t kSnpMustBeSet = 1U << 17;
constexpr uint64_t kSnpDebug = 1U << 19;
constexpr uint64_t kTdxDebug = 1U << 0;

// One Linux kernel with its initrd, as an igvmfilegen manifest or a finished IGVM file has it.
struct IgvmGuest {
  enum class Role {
    openhcl,
    // The processor starts in the kernel itself.
    linux_direct,
    // The Linux-direct guest that OpenHCL starts.
    inner,
  };

  Role role = Role::openhcl;
  // "none", "vbs", "snp" or "tdx".
  std::string isolation;
  std::string command_line;
  // 0 if its host decides.
  uint64_t memory = 0;
  unsigned processors = 1;
  // What the kernel takes of that memory. Only a finished file says.
  uint64_t kernel_size = 0;
  // What SNP or TDX is told to allow.
  std::optional<uint64_t> policy;
  // Without them, nothing says where the first processor starts.
  bool has_registers = true;

  bool is_openhcl() const { return role == Role::openhcl; }
  bool is_hardware_isolated() const { return isolation == "snp" || isolation == "tdx"; }
  // The program that the kernel starts.
  std::string init() const;
  // With no such program in the initrd, the kernel goes on to the one in `root=`.
  bool can_do_without_init() const;
  // Whether OpenHCL lets the host run programs in it.
  bool has_confidential_debug() const;
};

// Whether the hardware lets the host read the guest's memory. Nothing if it has no such policy.
std::optional<bool> policy_allows_debugging(const std::string& isolation,
                                            std::optional<uint64_t> policy);

}  // namespace pack::inline formats
