#include "formats/elf/tree_files.h"

#include <algorithm>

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

bool is_firmware_or_debug_data(const ImagePath& path) {
  return contains(path.str(), "/lib/firmware/") || contains(path.str(), "/lib/debug/") ||
         contains(path.str(), "/vdso/");
}

std::optional<Arch> commonest_arch(const std::map<ImagePath, ElfFile>& files) {
  std::map<Arch, size_t> votes;
  for (const auto& [path, file] : files) {
    const std::optional<Arch> arch = file.arch();
    if (arch && !is_firmware_or_debug_data(path)) ++votes[*arch];
  }
  const auto winner =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  return winner == votes.end() ? std::nullopt : std::optional(winner->first);
}

}  // namespace pack::inline formats
