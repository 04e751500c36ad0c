#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/arch.h"
#include "base/bytes.h"
#include "base/files.h"

namespace pack {

// The two files that igvmfilegen takes.
struct IgvmInputs {
  std::string manifest;
  std::string resources;
};

struct IgvmRequest {
  Arch arch;
  // The user's igvmfilegen manifest. Without one, the image is booted as plain Linux.
  std::optional<Bytes> manifest;
  std::string manifest_name;
  // Where the build's files will be. `kernel` is empty if there is none.
  fs::path initrd;
  fs::path kernel;
  std::string init;
  std::map<std::string, fs::path> resources;
  bool with_perf_tools = false;
};

// Nothing for riscv64, which IGVM does not have.
std::optional<IgvmInputs> make_igvm_inputs(const IgvmRequest& request);

// Fails on a name that igvmfilegen would refuse, or on a file that is not there.
void check_igvm_resource(const std::string& name, const fs::path& path);

}  // namespace pack
