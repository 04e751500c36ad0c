#pragma once

#include "fetch/debug_packages.h"
#include "verify/opened_image.h"

namespace pack::assemble {

// The finished image that `pack inject` adds to.
struct Original {
  // The files of the host that it was read from. They are not the inputs of a manifest, which
  // build.json lists one by one.
  fetch::Inputs inputs{"."};
  verify::OpenedImage image;
  // The passes take its tree.
  Initrd contents;
  fetch::DebugPackageSearch debug_packages;
  // Whether the output is a disk if it is one, and SquashFS keeps its settings.
  bool keeps_disk = true;
  bool keeps_codec = true;
};

}  // namespace pack::assemble
