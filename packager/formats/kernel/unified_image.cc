#include "formats/kernel/unified_image.h"

#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

// The offsets are those of Microsoft's "PE Format", and the names those of the UAPI Group's
// "Unified Kernel Image".

namespace pack::inline formats {

std::optional<UnifiedKernel> UnifiedKernel::read(const Bytes& file, const std::string& name) {
  constexpr size_t kSectionSize = 40;
  const std::string_view bytes = file.view();
  const size_t header = load_le<uint32_t>(bytes, 0x3c);
  if (!bytes.starts_with("MZ") || !part_of(bytes, header).starts_with({"PE\0\0", 4})) {
    return std::nullopt;
  }
  const size_t table = header + 24 + load_le<uint16_t>(bytes, header + 20);
  std::map<std::string, std::vector<Bytes>> sections;
  bool is_cut_short = false;
  for (size_t i = 0; i < load_le<uint16_t>(bytes, header + 6); ++i) {
    const size_t at = table + i * kSectionSize;
    // In the file, a section is padded.
    const uint32_t size =
        std::min(load_le<uint32_t>(bytes, at + 8), load_le<uint32_t>(bytes, at + 16));
    const Bytes data = file.slice(load_le<uint32_t>(bytes, at + 20), size);
    is_cut_short = is_cut_short || data.size() < size;
    sections[c_string(part_of(bytes, at, 8))].push_back(data);
  }
  if (!sections.contains(".linux")) return std::nullopt;
  if (is_cut_short) fail("damaged-image", "{} is cut short\n  copy or make it again", name);

  // The first of each name is that of the default profile.
  const auto first = [&](const char* section) {
    return sections[section].empty() ? Bytes() : sections[section][0];
  };
  UnifiedKernel unified{
      first(".linux"), first(".initrd"),
      join(words(replace_all(c_string(first(".cmdline").view()), "\n", " ")), " "),
      sections[".initrd"]};
  if (!unified.other_initrds.empty()) unified.other_initrds.erase(unified.other_initrds.begin());
  if (const Bytes microcode = first(".ucode"); !microcode.empty()) {
    Spool both;
    both.append(microcode.view());
    both.pad_to(align_up(microcode.size(), 4));
    both.append(unified.initrd.view());
    unified.initrd = both.finish();
  }
  return unified;
}

}  // namespace pack::inline formats
