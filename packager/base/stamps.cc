#include "base/stamps.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/cache_space.h"
#include "base/error.h"
#include "base/hash.h"

namespace pack {
namespace {

// A file is this, the records, and the CRC-32 of both.
constexpr std::string_view kHeader = "pack stamps 1\n";
constexpr int64_t kSecond = 1'000'000'000;
// A write sets the times when it starts, and may go on for a while.
constexpr int64_t kSettlingTime = 2 * kSecond;

int64_t nanoseconds(const timespec& time) {
  // A modification time can be anything, so this may wrap.
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * kSecond +
                              static_cast<uint64_t>(time.tv_nsec));
}

// No write from now on gets an earlier time than this.
int64_t filesystem_clock() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return nanoseconds(now);
}

// Others take times from a server's clock, a cache, or an image that was made to be reproducible.
bool keeps_true_times(const fs::path& path) {
  constexpr auto kTypes =
      std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                               F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  struct statfs status {};
  return statfs(path.c_str(), &status) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(status.f_type)) > 0;
}

}  // namespace

Stamp Stamp::of(const struct stat& status) {
  return {status.st_ino, status.st_dev, status.st_size, nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

Stamps::Stamps(const fs::path& cache_root, const std::string& scope, Hashes& hashes)
    : root_(cache_root),
      file_(cache_root / kCachedStamps / sha256(scope)),
      hashes_(hashes),
      started_(filesystem_clock()) {
  try {
    if (is_file(file_)) load();
  } catch (const Error&) {
    // Another build has trimmed it away.
  }
}

void Stamps::load() {
  const Bytes whole = read_file(file_);
  constexpr size_t kFrame = kHeader.size() + sizeof(uint32_t);
  if (whole.size() <= kFrame || !whole.view().starts_with(kHeader)) return;
  const Bytes summed = whole.slice(0, whole.size() - sizeof(uint32_t));
  if (crc32(summed) != load_le<uint32_t>(whole.view(), summed.size())) return;
  before_.resize((whole.size() - kFrame) / sizeof(Record));
  noted_.reserve(before_.size());
  for (size_t i = 0; i < before_.size(); ++i) {
    before_[i] = load_le<Record>(whole.view(), kHeader.size() + i * sizeof(Record));
  }
}

const Stamps::Record* Stamps::recall(const struct stat& status) {
  const Stamp stamp = Stamp::of(status);
  const auto found = std::ranges::lower_bound(before_, stamp, {}, &Record::stamp);
  if (found == before_.end() || found->stamp != stamp) return nullptr;
  const std::scoped_lock lock(mutex_);
  noted_.push_back(*found);
  return &*found;
}

void Stamps::hash_input(const fs::path& path, const struct stat& status, const Bytes& data) {
  if (!S_ISREG(status.st_mode)) return hashes_.add(data);
  if (const Record* known = recall(status)) {
    return hashes_.add_known(data, {known->digest.begin(), known->digest.end()});
  }
  hashes_.add(data);
  admit(path, status.st_dev);
  unhashed_inputs_.emplace_back(status, data);
}

void Stamps::admit(const fs::path& path, dev_t device) {
  const std::scoped_lock lock(mutex_);
  if (!is_trusted_.contains(device)) is_trusted_[device] = keeps_true_times(path);
}

bool Stamps::is_known_to_hold(const struct stat& status, std::string_view digest) {
  const Record* known = recall(status);
  return known != nullptr && std::ranges::equal(known->digest, digest);
}

void Stamps::note_read(const struct stat& status, std::string_view digest) {
  if (nanoseconds(status.st_ctim) < started_ - kSettlingTime) note_written(status, digest);
}

void Stamps::note_written(const struct stat& status, std::string_view digest) {
  Record record{Stamp::of(status), {}};
  // With no nanoseconds, the filesystem counts whole seconds.
  if (digest.size() != record.digest.size() || status.st_ctim.tv_nsec == 0) return;
  std::ranges::copy(digest, record.digest.begin());
  const std::scoped_lock lock(mutex_);
  const auto device = is_trusted_.find(status.st_dev);
  if (device != is_trusted_.end() && device->second) noted_.push_back(record);
}

void Stamps::save() {
  for (const auto& [status, data] : unhashed_inputs_) note_read(status, digest_of(data));
  std::ranges::sort(noted_, {}, &Record::stamp);
  // Until the clock ticks, another write would leave a stamp as it is.
  const int64_t now = filesystem_clock();
  std::string text(kHeader);
  for (const Record& record : noted_) {
    if (record.stamp.changed < now) append_le(text, record);
  }
  append_le(text, crc32(Bytes::borrow(text)));
  try {
    // ext4 waits for the disk when a file is replaced.
    remove_tree(file_);
    replace_file(file_, text);
    const uint64_t room = room_for(text.size());
    count_cache_growth(root_, room - std::min(room, before_.size() * sizeof(Record)));
  } catch (const Error&) {
    // The next build reads everything.
  }
}

}  // namespace pack
