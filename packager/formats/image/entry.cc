#include "formats/image/entry.h"

#include <sys/stat.h>

#include <array>
#include <atomic>

#include "base/text.h"

namespace pack::inline formats {
namespace {

struct TypeRow {
  EntryType type;
  const char* name;
  uint32_t bits;
};

constexpr auto kTypes = std::to_array<TypeRow>({
    {EntryType::file, "file", S_IFREG},
    {EntryType::dir, "dir", S_IFDIR},
    {EntryType::symlink, "symlink", S_IFLNK},
    {EntryType::character, "char", S_IFCHR},
    {EntryType::block, "block", S_IFBLK},
    {EntryType::fifo, "fifo", S_IFIFO},
    {EntryType::socket, "socket", S_IFSOCK},
});

}  // namespace

std::string to_string(EntryType type) {
  return kTypes.at(static_cast<size_t>(type)).name;
}

uint32_t format_bits(EntryType type) {
  return kTypes.at(static_cast<size_t>(type)).bits;
}

std::optional<EntryType> type_of_mode(uint32_t mode) {
  for (const TypeRow& row : kTypes) {
    if (row.bits == (mode & S_IFMT)) return row.type;
  }
  return std::nullopt;
}

Entry Entry::file(Bytes data, uint32_t mode, Origin origin) {
  return {.mode = mode, .data = std::move(data), .origin = std::move(origin)};
}

Entry Entry::dir(uint32_t mode, Origin origin) {
  return {.type = EntryType::dir, .mode = mode, .origin = std::move(origin)};
}

Entry Entry::symlink(std::string target, Origin origin) {
  return {.type = EntryType::symlink,
          .mode = 0777,
          .target = std::move(target),
          .origin = std::move(origin)};
}

uint64_t new_link_group() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

uint32_t device_number(const Entry& entry) {
  return (entry.minor & 0xFF) | entry.major << 8 | (entry.minor & ~0xFFU) << 12;
}

void set_device_number(Entry& entry, uint32_t number) {
  entry.major = number >> 8 & 0xFFF;
  entry.minor = (number & 0xFF) | (number >> 12 & ~0xFFU);
}

std::vector<std::string> differences(const Entry& a, const Entry& b) {
  if (a.type != b.type) return {fmt::format("{} -> {}", to_string(a.type), to_string(b.type))};
  std::vector<std::string> found;
  if (!(a.data == b.data)) found.emplace_back("content");
  if (a.target != b.target) found.push_back(fmt::format("target {} -> {}", a.target, b.target));
  if (a.mode != b.mode) found.push_back(fmt::format("mode {:04o} -> {:04o}", a.mode, b.mode));
  if (a.uid != b.uid || a.gid != b.gid) {
    found.push_back(fmt::format("owner {}:{} -> {}:{}", a.uid, a.gid, b.uid, b.gid));
  }
  if (a.major != b.major || a.minor != b.minor) {
    found.push_back(fmt::format("device {},{} -> {},{}", a.major, a.minor, b.major, b.minor));
  }
  if (a.extended_attributes && b.extended_attributes &&
      a.extended_attributes != b.extended_attributes) {
    found.emplace_back("extended attributes");
  }
  return found;
}

uint32_t parse_mode(std::string_view text) {
  const std::optional<uint64_t> mode = parse_number(text.substr(text.starts_with("0o") ? 2 : 0), 8);
  if (!mode || *mode > 07777) {
    fail("bad-value", "`{}` is not a mode\n  write it in octal, from 0000 to 7777", text);
  }
  return static_cast<uint32_t>(*mode);
}

uint32_t parse_id(std::string_view text) {
  const std::optional<uint64_t> id = parse_number(text);
  if (!id || *id >= UINT32_MAX) {
    fail("bad-value",
         "`{}` is not a user or group id\n  write a number: the image has no names to look up",
         text);
  }
  return static_cast<uint32_t>(*id);
}

Entry parse_device(std::string_view type, std::string_view major, std::string_view minor) {
  constexpr uint64_t kMajors = 1 << 12;
  constexpr uint64_t kMinors = 1 << 20;
  const uint64_t major_number = parse_number(major).value_or(kMajors);
  const uint64_t minor_number = parse_number(minor).value_or(kMinors);
  if ((type != "c" && type != "b") || major_number >= kMajors || minor_number >= kMinors) {
    fail("bad-value",
         "`{} {} {}` is not a device\n"
         "  write `c` or `b`, a major number below {} and a minor below {}",
         type, major, minor, kMajors, kMinors);
  }
  return {.type = type == "c" ? EntryType::character : EntryType::block,
          .major = static_cast<uint32_t>(major_number),
          .minor = static_cast<uint32_t>(minor_number)};
}

}  // namespace pack::inline formats
