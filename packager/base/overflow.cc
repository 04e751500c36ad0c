#include "base/overflow.h"

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "base/error.h"
#include "base/files.h"

namespace pack::inline base {
namespace {

constexpr size_t kMostMappings = 30'000;
constexpr uint64_t kMostInMemory = 256 * kMiB;
constexpr uint64_t kMostMadeInMemory = 16 * kMiB;
constexpr size_t kAreaSize = 256 * kMiB;
// So few files are larger that each can have its mapping.
constexpr size_t kLargestCopied = kAreaSize / 8;
constexpr size_t kAlignment = 64;

struct Area {
  Fd file;
  Bytes mapping;
  size_t used = 0;
};

// Gives the area, and the offset of the room in it.
std::pair<std::shared_ptr<Area>, size_t> take_room(size_t size) {
  static std::mutex mutex;
  static std::shared_ptr<Area> area;
  const std::scoped_lock lock(mutex);
  if (!area || area->used + size > kAreaSize) {
    Fd file = nameless_file();
    if (ftruncate(file.get(), kAreaSize) != 0) fail_errno("write", kNamelessFile);
    const Bytes mapping = Bytes::map(file.get(), kAreaSize, kNamelessFile);
    area = std::make_shared<Area>(Area{std::move(file), mapping});
  }
  return {area, std::exchange(area->used, align_up(area->used + size, kAlignment))};
}

Bytes copy_into_area(std::string_view data) {
  const auto [area, offset] = take_room(data.size());
  // Zeros need no room on the disk.
  for (size_t done = data.find_first_not_of('\0'); done < data.size();) {
    const ssize_t written = pwrite(area->file.get(), &data[done], data.size() - done,
                                   static_cast<off_t>(offset + done));
    if (written < 0) fail_errno("write", kNamelessFile);
    done += static_cast<size_t>(written);
  }
  return area->mapping.slice(offset, data.size());
}

}  // namespace

std::optional<Bytes> read_into_overflow(int fd, size_t size, bool would_be_mapped,
                                        const std::string& name) {
  static std::atomic<uint64_t> in_memory{0};
  const bool is_short =
      would_be_mapped ? live_mappings() >= kMostMappings : (in_memory += size) > kMostInMemory;
  if (!is_short || size == 0 || size > kLargestCopied) return std::nullopt;
  std::string data(size + 1, '\0');
  const ssize_t count = pread(fd, data.data(), data.size(), 0);
  if (count < 0) fail_errno("read", name);
  // Files under /proc and /sys do not have the size that they state.
  if (static_cast<size_t>(count) != size) return std::nullopt;
  return copy_into_area({data.data(), size});
}

Bytes keep_or_overflow(std::string data) {
  static std::atomic<uint64_t> made{0};
  return (made += data.size()) > kMostMadeInMemory ? copy_into_area(data) : Bytes(std::move(data));
}

}  // namespace pack::inline base
