#include "assemble/output/record_writer.h"
#include "cli/command.h"

namespace pack::cli {

std::string version_text() {
#ifdef PACK_STATIC
  return "pack " + assemble::pack_version() + " (static: no HTTPS sources, no debuginfod)";
#else
  return "pack " + assemble::pack_version();
#endif
}

}  // namespace pack::cli
