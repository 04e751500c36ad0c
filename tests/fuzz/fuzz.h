#pragma once

#include "base/bytes.h"

namespace pack {

// Each target defines this. It may throw Error, as a parser does on bad input; any other
// exception, a crash, a hang or a sanitizer's report is a finding.
void fuzz(const Bytes& input);

// For what must hold of anything that a parser accepts.
void require(bool holds, const char* property);

}  // namespace pack
