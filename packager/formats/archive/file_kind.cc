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
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\177ELF", "an ELF file"},
    {0x202, "HdrS", "an x86 kernel image"},
    {0x38, "ARM\x64", "an arm64 kernel image"},
    {0x38, "RSC\x05", "a RISC-V kernel image"},
    {0, "MZ", "a Windows or EFI program"},
    {0, "IGVM", "an IGVM file"},
    {0, "PERFILE2", "a perf recording"},
    {0, "hsqs", "a SquashFS image"},
    {0x400, "\xE2\xE1\xF5\xE0", "an EROFS image"},
    {0x438, "\x53\xEF", "an ext2, ext3 or ext4 image"},
    {0x8001, "CD001", "an ISO 9660 image"},
    {0, "QFI\xFB", "a qcow2 disk"},
    {0, "\x27\x05\x19\x56", "a U-Boot image"},
    {0, "\xED\xAB\xEE\xDB", "an RPM package"},
    {0, "\xC7\x71", "a binary cpio archive, not newc"},
    {0, "070707", "an odc cpio archive, not newc"},
    {0, "07070", "a cpio archive"},
    {0, "\x04\x22\x4D\x18", "lz4 in the frame format"},
    {0, "#!", "a script"},
});

}  // namespace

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
