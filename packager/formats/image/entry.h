#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace pack::inline formats {

enum class EntryType { file, dir, symlink, character, block, fifo, socket };

// "file", "dir", "symlink", "char", "block", "fifo" or "socket".
std::string to_string(EntryType type);
// The S_IFMT bits of a mode, and back.
uint32_t format_bits(EntryType type);
std::optional<EntryType> type_of_mode(uint32_t mode);

// By name, such as "security.capability".
using ExtendedAttributes = std::map<std::string, std::string>;
constexpr const char* kFileCapabilities = "security.capability";
constexpr const char* kAccessList = "system.posix_acl_access";
constexpr const char* kDefaultAccessList = "system.posix_acl_default";

struct FileTime {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  bool operator==(const FileTime&) const = default;
};

// What a path of an image holds.
struct Entry {
  EntryType type = EntryType::file;
  // Permissions with the setuid, setgid and sticky bits.
  uint32_t mode = 0644;
  uint32_t uid = 0;
  uint32_t gid = 0;
  Bytes data{};
  // Stands in for `data` where a reader was told to skip it.
  uint64_t unread_size = 0;
  std::string target{};
  uint32_t major = 0;
  uint32_t minor = 0;
  // Nothing, rather than none, where its source cannot hold them, as an initrd cannot.
  std::optional<ExtendedAttributes> extended_attributes{};
  // With none, it gets the time of the build.
  std::optional<FileTime> modified{};
  // Entries that share a number other than 0 are hard links to one file.
  uint64_t link_group = 0;
  // Follows the file wherever layering moves or links it, so that a pass can remember more about
  // it. It is 0 until one does.
  uint64_t identity = 0;
  // The guest must get it byte for byte.
  bool is_verbatim = false;
  // It is as it was in the finished image that `pack inject` adds to.
  bool is_original = false;
  Origin origin{};
  // The origins of the entries that had this path before, oldest first.
  std::vector<Origin> replaced{};
  // Why it is here when no line names it: "needed by /usr/bin/app".
  std::string reason{};

  static Entry file(Bytes data, uint32_t mode = 0644, Origin origin = {});
  static Entry dir(uint32_t mode = 0755, Origin origin = {});
  static Entry symlink(std::string target, Origin origin = {});

  bool is_file() const { return type == EntryType::file; }
  bool is_dir() const { return type == EntryType::dir; }
  bool is_symlink() const { return type == EntryType::symlink; }
  bool is_device() const { return type == EntryType::character || type == EntryType::block; }
  bool is_executable() const { return is_file() && (mode & 0111) != 0; }
  // As lstat gives it for files and symlinks; 0 for the rest.
  uint64_t size() const { return is_symlink() ? target.size() : data.size() + unread_size; }
  // "0755"
  std::string octal_mode() const { return fmt::format("{:04o}", mode); }
};

// The reason that directories carry which nobody asked for by name.
constexpr std::string_view kImpliedParent = "parent directory";

// A number for `link_group` that nothing has yet.
uint64_t new_link_group();

// The major and minor numbers packed into 32 bits, as Linux filesystems store a device.
uint32_t device_number(const Entry& entry);
void set_device_number(Entry& entry, uint32_t number);

// How `b` differs from `a` in the guest, in words: "mode 0644 -> 0755". Empty if it does not.
std::vector<std::string> differences(const Entry& a, const Entry& b);

// "0644", "644" and "0o644" are all octal.
uint32_t parse_mode(std::string_view text);
uint32_t parse_id(std::string_view text);
// "c", "1", "3"
Entry parse_device(std::string_view type, std::string_view major, std::string_view minor);

}  // namespace pack::inline formats
