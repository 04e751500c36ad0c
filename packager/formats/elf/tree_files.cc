#include "formats/elf/tree_files.h"

#include "base/parallel.h"

namespace pack::inline formats {

std::map<ImagePath, ElfFile> open_elf_files(const Tree& tree, bool release) {
  std::vector<const Tree::Entries::value_type*> entries;
  for (const auto& item : tree) entries.push_back(&item);
  std::vector<std::optional<ElfFile>> opened(entries.size());
  parallel_for(entries.size(), [&](size_t i) {
    const Bytes& data = entries[i]->second.data;
    opened[i] = ElfFile::open(data);
    // Each look at a file maps the pages around it too, which adds up.
    if (release && data.size() >= 64 * kKiB) data.release();
  });
  std::map<ImagePath, ElfFile> files;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (opened[i]) files.emplace_hint(files.end(), entries[i]->first, std::move(*opened[i]));
  }
  return files;
}

}  // namespace pack::inline formats
