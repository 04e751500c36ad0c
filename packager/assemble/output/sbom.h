#pragma once

#include <string>

#include "assemble/output/record_writer.h"

namespace pack::assemble {

// An SPDX 2.3 document: the image, and each package, download and file that it was made from.
std::string make_sbom(const verify::BuildRecord& record, const Resolved& resolved,
                      const fetch::Inputs& inputs, int64_t time);

}  // namespace pack::assemble
