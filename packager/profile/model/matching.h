#pragma once

#include "profile/model/profile.h"

namespace pack::profile {

// Makes two profiles speak of the same code in the same words, so that comparing them shows what
// changed in the work and not what changed in the build.
//
// The files, functions and threads of `earlier` get the names that they have in `later`. Where less
// is known of a file in one of the two, both get only that much detail.
void match_builds(Profile& later, Profile& earlier);

}  // namespace pack::profile
