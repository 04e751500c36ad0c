#include "formats/kernel/placement.h"

#include <elf.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

// No kernel comes near this, so a header that passes it is damaged.
constexpr uint64_t kLargestSpan = kGiB;
constexpr uint64_t kHighestAddress = UINT64_MAX - kLargestSpan;
constexpr uint64_t kSmallPage = 4 * kKiB;

Placement place_elf(const Bytes& file) {
  const auto header = load_le<Elf64_Ehdr>(file.view(), 0);
  Placement placement{.parts = {}, .entry = header.e_entry};
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = load_le<Elf64_Phdr>(file.view(), header.e_phoff + i * header.e_phentsize);
    if (segment.p_type != PT_LOAD || segment.p_memsz == 0) continue;
    const uint64_t size = std::min(segment.p_memsz, kLargestSpan);
    placement.parts.push_back({std::min(segment.p_paddr, kHighestAddress), size,
                               file.slice(segment.p_offset, std::min(segment.p_filesz, size))});
  }
  return placement;
}

}  // namespace

Placement Placement::of(const Bytes& file) {
  const std::string_view bytes = file.view();
  if (bytes.starts_with(ELFMAG)) return place_elf(file);
  Part part{0, file.size(), file};
  if (file.slice(0x202).view().starts_with("HdrS")) {
    part.address = std::clamp(load_le<uint64_t>(bytes, 0x258), kMiB, kHighestAddress);
    part.size = std::max<uint64_t>(part.size, load_le<uint32_t>(bytes, 0x260));
  } else if (file.slice(0x38).view().starts_with("ARM\x64")) {
    part.size = std::max(part.size, std::min(load_le<uint64_t>(bytes, 0x10), kLargestSpan));
  }
  return {{part}, part.address};
}

uint64_t Placement::start() const {
  return parts.empty() ? 0 : std::ranges::min(parts, {}, &Part::address).address;
}

uint64_t Placement::end() const {
  uint64_t highest = 0;
  for (const Part& part : parts) highest = std::max(highest, part.address + part.size);
  return highest;
}

uint64_t Placement::loaded_size() const {
  uint64_t total = 0;
  for (const Part& part : parts)
    total += align_up(part.address % kSmallPage + part.size, kSmallPage);
  return total;
}

Bytes Placement::flatten() const {
  if (span() > kLargestSpan) {
    fail("damaged-elf",
         "the kernel's segments are spread over {}, so it is damaged\n  copy or build it again",
         human_size(span()));
  }
  std::string memory(span(), '\0');
  for (const Part& part : parts) {
    memory.replace(part.address - start(), part.data.size(), part.data.view());
  }
  return Bytes(std::move(memory));
}

}  // namespace pack::inline formats
