#pragma once

#include <string>

namespace pack::cli {

// "pack 1.2.3", and what this build of it lacks.
std::string version_text();

}  // namespace pack::cli
