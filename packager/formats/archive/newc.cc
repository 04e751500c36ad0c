#include "formats/archive/newc.h"

#include <array>
#include <charconv>

namespace pack::inline formats {
namespace {

constexpr auto kFieldNames = std::to_array<std::string_view>(
    {"ino", "mode", "uid", "gid", "nlink", "mtime", "filesize", "devmajor", "devminor", "rdevmajor",
     "rdevminor", "namesize", "check"});

}  // namespace

NewcHeader parse_newc_header(std::string_view text) {
  const auto field = [&](size_t index) {
    std::string_view digits = text.substr(6 + 8 * index, 8);
    if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
    uint32_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
    return value;
  };
  NewcHeader header;
  header.member.identity = {field(0), field(7), field(8)};
  header.member.mode = field(1) & 0xFFFF;
  header.member.uid = field(2);
  header.member.gid = field(3);
  header.member.links = field(4);
  header.member.modified = field(5);
  header.member.size = field(6);
  header.member.major = field(9);
  header.member.minor = field(10);
  header.name_size = field(11);
  header.has_checksum = text[5] == '2';
  header.checksum = field(12);
  const std::string_view fields = text.substr(6, 8 * kFieldNames.size());
  const size_t odd = fields.find_first_not_of("0123456789abcdefABCDEF");
  if (odd != std::string_view::npos) header.malformed_field = kFieldNames.at(odd / 8);
  return header;
}

uint32_t sum_of_bytes(std::string_view data) {
  uint32_t sum = 0;
  for (const char byte : data) sum += static_cast<unsigned char>(byte);
  return sum;
}

bool is_early_microcode(std::string_view name) {
  return name.starts_with("kernel/x86/microcode/");
}

}  // namespace pack::inline formats
