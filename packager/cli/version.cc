#include "cli/version.h"

#include "build/record_writer.h"

namespace pack {

std::string version_text() {
#ifdef PACK_STATIC
  return "pack " + pack_version() + " (static: no HTTPS sources, no debuginfod)";
#else
  return "pack " + pack_version();
#endif
}

}  // namespace pack
