#include "formats/igvm/firmware_dll.h"

#include "base/error.h"

// The offsets are those of Microsoft's "PE Format".

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

constexpr uint16_t kPe32Magic = 0x10b;
// In a resource directory's entry, this bit marks a name that is text, or a further directory.
constexpr uint32_t kIndirect = 0x80000000;
constexpr size_t kFirstEntry = 16;
// Its length, then its letters in UTF-16.
constexpr std::string_view kFirmwareType = "\4\0V\0M\0F\0W\0"sv;

// From a relative virtual address to the end of the file. Empty if no section holds the address.
Bytes at_address(const Bytes& file, size_t header, uint32_t address) {
  constexpr size_t kSectionSize = 40;
  const std::string_view bytes = file.view();
  const size_t sections = header + 24 + load_le<uint16_t>(bytes, header + 20);
  for (size_t i = 0; i < load_le<uint16_t>(bytes, header + 6); ++i) {
    const size_t section = sections + i * kSectionSize;
    const uint32_t offset = address - load_le<uint32_t>(bytes, section + 12);
    if (offset < load_le<uint32_t>(bytes, section + 16)) {
      return file.slice(size_t{load_le<uint32_t>(bytes, section + 20)} + offset);
    }
  }
  return {};
}

}  // namespace

std::optional<Bytes> firmware_in_dll(const Bytes& file, const std::string& name) {
  const size_t header = load_le<uint32_t>(file.view(), 0x3c);
  if (!file.view().starts_with("MZ") || !file.slice(header).view().starts_with("PE\0\0"sv)) {
    return std::nullopt;
  }
  const bool is_32_bit = load_le<uint16_t>(file.view(), header + 24) == kPe32Magic;
  const Bytes resources = at_address(
      file, header, load_le<uint32_t>(file.view(), header + 24 + (is_32_bit ? 112 : 128)));
  const auto word_at = [&](size_t offset) {
    return load_le<uint32_t>(resources.view(), offset) & ~kIndirect;
  };

  // The directories go by type, then by number, then by language. Named entries come first.
  for (size_t i = 0; i < load_le<uint16_t>(resources.view(), 12); ++i) {
    const size_t type = kFirstEntry + 8 * i;
    if (!resources.slice(word_at(type)).view().starts_with(kFirmwareType)) continue;
    const size_t languages = word_at(word_at(type + 4) + kFirstEntry + 4);
    const size_t place = word_at(languages + kFirstEntry + 4);
    const uint32_t size = word_at(place + 4);
    const Bytes firmware = at_address(file, header, word_at(place)).slice(0, size);
    if (size == 0 || firmware.size() < size) {
      fail("damaged-igvm",
           "{} is damaged: its firmware is cut short\n  copy or make the file again", name);
    }
    return firmware;
  }
  return std::nullopt;
}

}  // namespace pack::inline formats
