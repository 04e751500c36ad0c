#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "verify/checks/checks.h"
#include "verify/opened_image.h"

namespace pack::verify {

// What is given here wins over what a build directory records.
struct VerifyOptions {
  PerfExpectation perf = PerfExpectation::either;
  // Adds what a manifest asks of the image, and returns that manifest's kernel.
  std::function<std::optional<Kernel>(Subject&, const std::optional<BuildRecord>&)> add_demands;
  std::string kernel;
  std::string kernel_config;
  std::string bundle;
  std::string init;
  std::optional<Arch> arch;
  Strings allowed_failures;
  std::optional<BootOptions> boot;
  ReadLimits read_limits;
};

// With several images, of one IGVM file or container layout, each check has its gravest result.
std::vector<CheckResult> verify(const std::vector<OpenedImage>& images,
                                const VerifyOptions& options);

}  // namespace pack::verify
