#pragma once

#include <memory>
#include <optional>

#include "assemble/passes/resolve.h"
#include "formats/igvm/plan.h"

namespace pack::assemble {

struct IgvmOptions {
  std::string override_manifest;
  bool confidential_debug = false;
  bool run_igvmfilegen = false;
};

// The igvm/ folder of a build.
class IgvmOutput {
 public:
  // Reads the igvmfilegen manifest and the resources, and says what is missing. Nothing if no
  // manifest is named and the architecture has no default one.
  static std::optional<IgvmOutput> prepare(const Manifest& manifest, const IgvmOptions& options,
                                           const Resolved& resolved, fetch::Sources& sources);

  void fit_memory(uint64_t image_size);
  // Those that the checks are to judge: none, unless the user asked for IGVM.
  std::vector<IgvmGuest> guests() const;
  // `draft` holds the image and the kernel, and will become `destination`.
  void write(const fs::path& draft, const fs::path& destination,
             const std::string& image_file) const;

 private:
  IgvmOutput(IgvmPlan plan, const Manifest& manifest)
      : plan_(std::move(plan)), manifest_(&manifest) {}
  bool is_asked_for() const { return is_named_ || !igvmfilegen_.empty(); }
  void take_kernel(const KernelImage& image, const fs::path& file);
  void take_resource(const std::string& name, const fs::path& path, fetch::Inputs& inputs);
  void report_missing_resources() const;
  void require_start(const Tree& tree) const;
  void advise() const;
  IgvmResources resources_in(const fs::path& directory, const std::string& image_file) const;

  IgvmPlan plan_;
  const Manifest* manifest_;
  // The plan is the user's, not the default.
  bool is_named_ = false;
  // The image is too large for the default plan.
  bool is_dropped_ = false;
  // The build's, or else the one that was named as a resource.
  const Kernel* kernel_ = nullptr;
  std::shared_ptr<const Kernel> resource_kernel_;
  GuestLoad load_;
  // Absolute, or within the build directory; empty if there is no kernel.
  fs::path kernel_file_;
  // Set where igvmfilegen is not to load the kernel in the form that it came in.
  Bytes unpacked_kernel_;
  // Empty unless it is to be run.
  fs::path igvmfilegen_;
};

}  // namespace pack::assemble
