#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "igvm/memory.h"

namespace pack {

// An igvmfilegen manifest on its way into a build directory. Keys that pack does not know pass
// through as they are.
class IgvmPlan {
 public:
  static IgvmPlan parse(const Bytes& text, const std::string& name, Arch arch);
  // For a manifest that names none: the image is booted as plain Linux, with no isolation.
  static IgvmPlan plain_linux(Arch arch, const std::string& init);

  // igvmfilegen ignores a key that it does not know, and so a misspelt one.
  void warn_of_unknown_keys() const;
  void enable_confidential_debug();
  // Raises each `memory_page_count` that is too small, or with `fixed`, fails. Never lowers one.
  void fit_memory(const GuestLoad& load, bool fixed);

  std::vector<IgvmGuest> openhcl_guests() const;
  // The resources that igvmfilegen will ask for.
  Strings required_resources() const;
  // Those of them that are the build's own kernel, and its own image.
  Strings kernel_resources() const { return own_resources("kernel"); }
  Strings image_resources() const { return own_resources("initrd"); }
  std::string text() const { return manifest_.dump(); }

 private:
  IgvmPlan(Json manifest, std::string name)
      : manifest_(std::move(manifest)), name_(std::move(name)) {}
  Strings own_resources(const std::string& part) const;

  Json manifest_;
  std::string name_;
};

using IgvmResources = std::map<std::string, fs::path>;
// igvmfilegen wants absolute paths.
std::string resources_text(const IgvmResources& resources);
// Fails on a name that igvmfilegen would refuse, or on a file that is not there.
void check_igvm_resource(const std::string& name, const fs::path& path);

}  // namespace pack
