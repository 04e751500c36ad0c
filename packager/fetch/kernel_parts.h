#pragma once

#include "base/text.h"
#include "formats/archive/tarball.h"

namespace pack::fetch {

// From Linux 6.19 on, Debian's linux-image-RELEASE is empty, and depends on one package each for
// the config, the image and the modules. These are their names, as NAME=VERSION where it asks for
// one version. Any other package has none.
Strings kernel_parts(const ControlFields& control);

}  // namespace pack::fetch
