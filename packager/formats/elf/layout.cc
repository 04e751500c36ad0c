#include "formats/elf/layout.h"

namespace pack::inline formats {

std::vector<uint64_t> section_addresses(const ElfFile& file) {
  std::vector<uint64_t> addresses;
  uint64_t known = 0;
  uint64_t unknown = kGiB;
  bool is_certain = true;
  for (const ElfSection& section : file.sections()) {
    if (!file.is_relocatable() || !section.allocated) {
      addresses.push_back(section.address);
      continue;
    }
    // The kernel sizes the linkage tables itself, and keeps exit code only if it can unload.
    const bool stays = section.executable && !section.name.starts_with(".init");
    is_certain = is_certain &&
                 !(stays && (section.name.starts_with(".exit") || section.name.ends_with(".plt") ||
                             section.name.ends_with("ftrace_trampoline")));
    uint64_t& next = stays && is_certain ? known : unknown;
    addresses.push_back(align_up(next, section.alignment));
    next = addresses.back() + section.size;
  }
  return addresses;
}

}  // namespace pack::inline formats
