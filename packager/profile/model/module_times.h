#pragma once

#include "profile/model/raw_samples.h"

namespace pack::profile {

// Gives each point in a module of that domain the area that held it when the sample was taken.
// Where the recording has no history of its modules, it is first searched for signs of change.
void place_modules(const Recording& recording, Domain domain, symbols::KernelNames& names,
                   RawSamples& raw);

}  // namespace pack::profile
