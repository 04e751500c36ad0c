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
  // Set if it holds files, and pack has no reader for it: how else to get at them.
  const char* way_in = nullptr;
};

constexpr const char* kUnpack = "unpack it, and name the directory";
constexpr const char* kMount = "mount it, and name the directory";
constexpr const char* kConvert = "convert it with `qemu-img convert -O raw`";
constexpr std::string_view kVerityMagic = "verity\0\0\1\0\0\0"sv;

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\177ELF", "an ELF file"},
    {0x202, "HdrS", "an x86 kernel image"},
    {0x38, "ARM\x64", "an arm64 kernel image"},
    {0x38, "RSC\x05", "a RISC-V kernel image"},
    {0, "MZ", "a Windows or EFI program"},
    {0, "IGVM", "an IGVM file", "name that file by itself"},
    {0, "PERFILE2", "a perf recording"},
    {0, "hsqs", "a SquashFS image"},
    {0x400, "\xE2\xE1\xF5\xE0", "an EROFS image",
     "unpack it with `fsck.erofs --extract=DIR`, and name that directory; `mkfs.erofs` makes an "
     "image again from the tree that pack writes"},
    {0, kVerityMagic, "a dm-verity hash tree",
     "name the image of the data that it protects; after a change, `veritysetup format` makes a "
     "new "
     "tree and root hash"},
    {0, "XFSB", "an XFS image", kMount},
    {0x10040, "_BHRfS_M", "a Btrfs image", kMount},
    {0x400, "\x10\x20\xF5\xF2", "an F2FS image", kMount},
    {0, "\x45\x3D\xCD\x28", "a cramfs image", kMount},
    {0, "-rom1fs-", "a romfs image", kMount},
    {0, "UBI#\x01", "a UBI image", kUnpack},
    {0, "\x31\x18\x10\x06", "a UBIFS image", kUnpack},
    {0x36, "FAT12   ", "a FAT image", kMount},
    {0x36, "FAT16   ", "a FAT image", kMount},
    {0x52, "FAT32   ", "a FAT image", kMount},
    {0x8001, "CD001", "an ISO 9660 image", kUnpack},
    {0, "LUKS\xBA\xBE", "an encrypted disk", "name the image from before it was encrypted"},
    {0, "QFI\xFB", "a qcow2 disk", kConvert},
    {0, "vhdxfile", "a VHDX disk", kConvert},
    {0, "KDMV", "a VMDK disk", kConvert},
    {0, "\x27\x05\x19\x56", "a U-Boot image", "take its contents out with `dumpimage`"},
    {0, "7z\xBC\xAF\x27\x1C", "a 7-Zip archive", kUnpack},
    {0, "Rar!\x1A\x07", "a RAR archive", kUnpack},
    {0, "LZIP\x01", "an lzip stream", "decompress it"},
    {0, "\x1F\x9D\x90", "a stream of `compress`", "decompress it"},
    {0, "\xC7\x71", "a binary cpio archive, not newc", "make it with `cpio -o -H newc`"},
    {0, "070707", "an odc cpio archive, not newc"},
    {0, "07070", "a cpio archive"},
    {0, "\x04\x22\x4D\x18", "lz4 in the frame format"},
    {0, "#!", "a script"},
});

// What is in an archive can have anything at any offset.
bool has_members_anywhere(std::string_view data) {
  return is_tar(data) || is_deb(data) || is_zip(data) || is_rpm(data) || data.starts_with("07070");
}

}  // namespace

std::optional<Fault> closed_container(std::string_view data) {
  if (has_members_anywhere(data) || is_ext(data) || is_squashfs(data)) return std::nullopt;
  for (const Signature& signature : kSignatures) {
    // One file in 65,000 starts with any two bytes by chance.
    if (signature.way_in != nullptr &&
        part_of(data, signature.offset).starts_with(signature.magic) &&
        (signature.magic.size() > 2 || contains(data, kTrailerName))) {
      return Fault{signature.description, signature.way_in};
    }
  }
  return std::nullopt;
}

bool is_rpm(std::string_view data) {
  return data.starts_with("\xED\xAB\xEE\xDB");
}

bool is_ext(std::string_view data) {
  // The magic number is short, so the block size and the revision must be sane too.
  return part_of(data, 0x438).starts_with("\x53\xEF") && load_le<uint32_t>(data, 0x418) <= 6 &&
         load_le<uint32_t>(data, 0x44C) <= 1 && !has_members_anywhere(data) && !is_squashfs(data);
}

bool is_squashfs(std::string_view data) {
  return data.starts_with("hsqs") && load_le<uint16_t>(data, 28) <= 4;
}

bool is_disk(std::string_view data) {
  if (!part_of(data, 0x1FE).starts_with("\x55\xAA") || has_members_anywhere(data)) return false;
  if (part_of(data, 0x200).starts_with("EFI PART")) return true;
  // DOS's table has no magic number of its own, and kernels and FAT end their first sector so too.
  bool has_partition = false;
  for (size_t entry = 0x1BE; entry < 0x1FE; entry += 16) {
    if ((load_le<uint8_t>(data, entry) & 0x7F) != 0) return false;
    has_partition = has_partition || (load_le<uint32_t>(data, entry + 8) > 0 &&
                                      load_le<uint32_t>(data, entry + 12) > 0);
  }
  return has_partition && !part_of(data, 0x202).starts_with("HdrS") && !closed_container(data);
}

bool is_verity_hash_tree(std::string_view data) {
  return data.starts_with(kVerityMagic);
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
  if (is_rpm(data)) return "an RPM package";
  if (is_ext(data)) return "an ext2, ext3 or ext4 image";
  if (is_disk(data)) return "a disk with partitions";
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
