#pragma once

#include <optional>

#include "igvm/plan.h"
#include "resolve/resolve.h"

namespace pack {

struct IgvmOptions {
  std::string override_manifest;
  bool confidential_debug = false;
  bool run_igvmfilegen = false;
};

// The igvm/ folder of a build.
class IgvmOutput {
 public:
  // Reads the igvmfilegen manifest and the resources, and says what is missing. Nothing for a
  // riscv64 image that does not ask for IGVM.
  static std::optional<IgvmOutput> prepare(const Manifest& manifest, const IgvmOptions& options,
                                           const Resolved& resolved, Sources& sources);

  void fit_memory(uint64_t image_size);
  std::vector<IgvmGuest> guests() const { return plan_.openhcl_guests(); }
  // `draft` holds the image and the kernel, and will become `destination`.
  void write(const fs::path& draft, const fs::path& destination,
             const std::string& image_file) const;

 private:
  IgvmOutput(IgvmPlan plan, const Manifest& manifest)
      : plan_(std::move(plan)), manifest_(&manifest) {}
  void find_resources(const Resolved& resolved, Inputs& inputs, bool asked_for);
  void advise() const;
  IgvmResources resources_in(const fs::path& directory, const std::string& image_file) const;
  void generate(const fs::path& draft, const std::string& image_file) const;

  IgvmPlan plan_;
  const Manifest* manifest_;
  GuestLoad load_;
  // Within the build directory; empty if there is no kernel.
  fs::path kernel_file_;
  // Set where igvmfilegen cannot load the kernel in the form that it came in.
  Bytes unpacked_kernel_;
  // Empty unless it is to be run.
  fs::path igvmfilegen_;
};

}  // namespace pack
