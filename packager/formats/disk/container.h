#pragma once

#include <optional>

#include "base/arch.h"
#include "formats/archive/initrd.h"

// Container images: an OCI layout, and what `docker save` writes. `name` is for errors.

namespace pack::inline formats {

// Gives a file of the layout by its relative path.
using LayoutFiles = std::function<std::optional<Bytes>(const std::string& path)>;

struct ContainerImage {
  struct Layer {
    std::string file;
    Bytes data;
    // Empty if the layout does not say.
    std::string sha256;
  };

  Strings tags;
  // "linux/arm64"
  std::string platform;
  std::optional<Arch> arch;
  std::vector<Layer> layers;
  // A blob that the layout names and does not have.
  std::string missing{};

  // The layers over each other. What a later one deletes or replaces is hidden.
  Initrd read(const std::string& name, const ReadLimits& limits) const;
};

// The name of the hidden file that stands for what follows a tarball or a filesystem.
constexpr const char* kAfterTheEnd = "/after-the-end";
// tar stops at its end marker, and a second archive or a signature may come after that.
void add_what_follows_tarball(const Bytes& plain, const std::string& name,
                              std::vector<ArchivedFile>& hidden);

// Whether a member of this name can be the first in the tarball of a layout.
bool may_start_layout(const ImagePath& member);
bool is_container_layout(const LayoutFiles& files);
// One for each tag and platform. Those that are not for Linux, such as attestations, are left out.
std::vector<ContainerImage> find_container_images(const LayoutFiles& files,
                                                  const std::string& name);

// Removes from `tree` what the whiteouts in `layer` stand for, and the whiteouts from `layer`. The
// layer is meant for `directory`.
void apply_whiteouts(Tree& tree, const ImagePath& directory, Tree& layer);

}  // namespace pack::inline formats
