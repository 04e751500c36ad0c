#include "formats/elf/tree_files.h"

namespace pack::inline formats {

std::map<ImagePath, ElfFile> open_elf_files(const Tree& tree, bool release) {
  std::map<ImagePath, ElfFile> files;
  for (const auto& [path, entry] : tree) {
    if (std::optional<ElfFile> file = ElfFile::open(entry.data)) files.emplace(path, *file);
    // Each look at a file maps the pages around it too, which adds up.
    if (release && entry.data.size() >= 64 * kKiB) entry.data.release();
  }
  return files;
}

}  // namespace pack::inline formats
