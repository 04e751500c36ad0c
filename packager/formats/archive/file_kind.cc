#include "formats/archive/file_kind.h"

#include <array>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/archive/newc.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  const char* description;
  // It holds files, and pack has no reader for it.
  bool is_closed_container = false;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\177ELF", "an ELF file"},
    {0x202, "HdrS", "an x86 kernel image"},
    {0x38, "ARM\x64", "an arm64 kernel image"},
    {0x38, "RSC\x05", "a RISC-V kernel image"},
    {0, "MZ", "a Windows or EFI program"},
    {0, "IGVM", "an IGVM file", true},
    {0, "PERFILE2", "a perf recording"},
    {0, "hsqs", "a SquashFS image", true},
    {0x400, "\xE2\xE1\xF5\xE0", "an EROFS image", true},
    {0x438, "\x53\xEF", "an ext2, ext3 or ext4 image", true},
    {0, "XFSB", "an XFS image", true},
    {0x10040, "_BHRfS_M", "a Btrfs image", true},
    {0x400, "\x10\x20\xF5\xF2", "an F2FS image", true},
    {0, "\x45\x3D\xCD\x28", "a cramfs image", true},
    {0, "-rom1fs-", "a romfs image", true},
    {0, "UBI#\x01", "a UBI image", true},
    {0, "\x31\x18\x10\x06", "a UBIFS image", true},
    {0x36, "FAT12   ", "a FAT image", true},
    {0x36, "FAT16   ", "a FAT image", true},
    {0x52, "FAT32   ", "a FAT image", true},
    {0x8001, "CD001", "an ISO 9660 image", true},
    {0x200, "EFI PART", "a disk with partitions", true},
    {0, "LUKS\xBA\xBE", "an encrypted disk", true},
    {0, "QFI\xFB", "a qcow2 disk", true},
    {0, "vhdxfile", "a VHDX disk", true},
    {0, "KDMV", "a VMDK disk", true},
    {0, "\x27\x05\x19\x56", "a U-Boot image", true},
    {0, "\xED\xAB\xEE\xDB", "an RPM package", true},
    {0, "7z\xBC\xAF\x27\x1C", "a 7-Zip archive", true},
    {0, "Rar!\x1A\x07", "a RAR archive", true},
    {0, "LZIP\x01", "an lzip stream", true},
    {0, "\x1F\x9D\x90", "a stream of `compress`", true},
    {0, "\xC7\x71", "a binary cpio archive, not newc", true},
    {0, "070707", "an odc cpio archive, not newc"},
    {0, "07070", "a cpio archive"},
    {0, "\x04\x22\x4D\x18", "lz4 in the frame format"},
    {0, "#!", "a script"},
});

// One file in 65,000 has any two bytes by chance.
bool is_beyond_chance(const Signature& signature, std::string_view data) {
  if (signature.magic.size() > 2) return true;
  if (signature.offset == 0) return contains(data, kTrailerName);
  // The block size and the revision of an ext superblock.
  return load_le<uint32_t>(data, 0x418) <= 6 && load_le<uint32_t>(data, 0x44C) <= 1;
}

// The table has no magic number of its own, but its first partition lies inside the file.
bool is_dos_disk(std::string_view data) {
  const uint64_t first = load_le<uint32_t>(data, 0x1C6);
  const uint64_t sectors = load_le<uint32_t>(data, 0x1CA);
  return part_of(data, 0x1FE).starts_with("\x55\xAA") && first > 0 && sectors > 0 &&
         (first + sectors) * 512 <= data.size();
}

}  // namespace

std::optional<std::string> closed_container(std::string_view data) {
  // What is in an archive can have anything at any offset.
  if (is_tar(data) || is_deb(data) || is_zip(data) || data.starts_with("07070"))
    return std::nullopt;
  for (const Signature& signature : kSignatures) {
    if (signature.is_closed_container &&
        part_of(data, signature.offset).starts_with(signature.magic) &&
        is_beyond_chance(signature, data)) {
      return signature.description;
    }
  }
  if (data.starts_with("MZ") && contains(data.substr(0, 4 * kKiB), ".initrd\0"sv)) {
    return "a unified kernel image with an initrd";
  }
  return is_dos_disk(data) ? std::optional("a disk with partitions") : std::nullopt;
}

bool is_tar(std::string_view data) {
  if (part_of(data, 257).starts_with("ustar")) return true;
  // The oldest format has no magic number, only a checksum that counts its own field as blanks.
  if (data.size() < 512) return false;
  const Strings digits = words(replace_all(data.substr(148, 8), "\0"sv, " "));
  const uint32_t sum =
      sum_of_bytes(data.substr(0, 148)) + 8 * ' ' + sum_of_bytes(data.substr(156, 356));
  return digits.size() == 1 && parse_number(digits[0], 8) == sum;
}

bool is_deb(std::string_view data) {
  return data.starts_with("!<arch>\ndebian-binary");
}

bool is_zip(std::string_view data) {
  return data.starts_with("PK\x03\x04");
}

std::string describe_contents(std::string_view data) {
  if (data.empty()) return "an empty file";
  if (is_tar(data)) return "a tar archive";
  if (is_deb(data)) return "a Debian package";
  if (is_zip(data)) return "a zip archive";
  for (const Signature& signature : kSignatures) {
    if (part_of(data, signature.offset).starts_with(signature.magic)) return signature.description;
  }
  const std::string_view start = data.substr(0, 256);
  if (start.find_first_not_of('\0') == std::string_view::npos) return "zero bytes";
  // The cut may fall inside a character, which then shows as up to three escapes.
  const size_t escapes = (printable(start, "\n\r\t").size() - start.size()) / 3;
  return escapes <= (data.size() > start.size() ? 3 : 0) ? "text" : "unknown data";
}

}  // namespace pack::inline formats
