#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/image/tree.h"

namespace pack::inline formats {

enum class ArchiveFormat { newc, tar };

// An entry as the bytes that an archive has for it. The data is not copied.
struct LaidEntry {
  // Stands for the path, wherever the entry comes to lie and whatever it holds.
  uint64_t path_hash = 0;
  std::string header;
  Bytes data;
  // Padding; after the last entry, the trailer too.
  std::string tail;

  uint64_t size() const { return header.size() + data.size() + tail.size(); }
};
using LaidEntries = std::span<const LaidEntry>;

// In the order of the archive. An entry's parents need not be among them.
using NamedEntries = std::vector<std::pair<ImagePath, Entry>>;

// No entry's bytes depend on what comes before it, so that what was compressed once can be reused.
std::vector<LaidEntry> lay_out(const NamedEntries& named, ArchiveFormat format, int64_t mtime);

// Cuts the entries into pieces of at most `most` bytes; a larger entry is a piece of its own.
// Whatever changes in one piece, the cuts elsewhere stay where they are.
std::vector<LaidEntries> cut_into_pieces(LaidEntries entries, uint64_t most);

uint64_t size_of(LaidEntries entries);
// Visits `size` bytes from `offset` on, or as many as there are.
void visit_bytes(LaidEntries entries, uint64_t offset, uint64_t size,
                 const std::function<void(std::string_view)>& visit);

}  // namespace pack::inline formats
