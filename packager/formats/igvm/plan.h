#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"
#include "formats/igvm/memory.h"

namespace pack::inline formats {

// An igvmfilegen manifest on its way into a build directory. Keys that pack does not know pass
// through as they are.
class IgvmPlan {
 public:
  static IgvmPlan parse(const Bytes& text, const std::string& name, Arch arch);
  // For an x86_64 image whose manifest names none. This is igvmfilegen's one self-contained Linux
  // guest, `snp_linux_direct`, with debugging off. It has no memory until `fit_memory`.
  static IgvmPlan snp_linux_direct(const std::string& init);
  bool is_default_for(const std::string& init) const;

  // Fails on what igvmfilegen would refuse, and warns of each key that it would ignore.
  void validate() const;
  void enable_confidential_debug();
  // Raises each `memory_page_count` that is too small, or with `fixed`, fails. Never lowers one.
  void fit_memory(const GuestLoad& load, bool fixed);

  // Those that boot the build's kernel and image.
  std::vector<IgvmGuest> guests() const;
  bool has_openhcl() const;
  // The resources that igvmfilegen will ask for.
  Strings required_resources() const;
  // Those of them that are the build's own kernel, and its own image.
  Strings kernel_resources() const { return own_resources("kernel"); }
  Strings image_resources() const { return own_resources("initrd"); }
  std::string text() const { return manifest_.dump(); }

 private:
  IgvmPlan(Json manifest, std::string name, Arch arch)
      : manifest_(std::move(manifest)), name_(std::move(name)), arch_(arch) {}
  Strings own_resources(const std::string& part) const;

  Json manifest_;
  std::string name_;
  Arch arch_;
};

using IgvmResources = std::map<std::string, fs::path>;
// igvmfilegen wants absolute paths.
std::string resources_text(const IgvmResources& resources);
// Fails on a name that igvmfilegen would refuse, or on a file that is not there.
void check_igvm_resource(const std::string& name, const fs::path& path);

}  // namespace pack::inline formats
