#pragma once

#include <string>
#include <string_view>

#include "formats/archive/codec.h"

// Ordinary tools read more flavours of each codec than the kernel does.

namespace pack::inline formats {

// Thrown where the kernel gives up on an initrd.
struct UnpackingStops {
  std::string cause;
  std::string cure = "the file is incomplete or damaged: copy or build it again";
};

void require_kernel_flavour(Codec codec, std::string_view stream);
// As the kernel's options name it: "X86". Empty if the stream has none.
std::string xz_branch_filter(std::string_view stream);

}  // namespace pack::inline formats
