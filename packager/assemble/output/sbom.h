#pragma once

#include <string>

#include "build/record_writer.h"

namespace pack {

// An SPDX 2.3 document: the image, and each package, download and file that it was made from.
std::string make_sbom(const BuildRecord& record, const Inputs& inputs, int64_t time);

}  // namespace pack
