#pragma once

#include "base/text.h"
#include "formats/archive/tarball.h"

namespace pack::fetch {

struct Dependency {
  std::string name;
  // Empty unless only one version will do.
  std::string version;
};
// The first choice of each item of Pre-Depends and Depends.
std::vector<Dependency> dependencies_of(ControlFields control);

// From Linux 6.19 on, Debian's linux-image-RELEASE is empty, and depends on one package each for
// the config, the image and the modules. These are their names, as NAME=VERSION where it asks for
// one version. Any other package has none.
Strings kernel_parts(ControlFields control);

}  // namespace pack::fetch
