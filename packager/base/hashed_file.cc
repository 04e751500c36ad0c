#include "base/hashed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/hashes.h"
#include "base/parallel.h"

namespace pack {

HashedFile::HashedFile(const fs::path& path, std::string shown)
    : file_(open_file(path, O_RDWR | O_CREAT | O_EXCL)),
      shown_(std::move(shown)),
      hash_(std::async(
          jobs() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred,
          [this] { return follow(); })) {}

HashedFile::~HashedFile() {
  enter(State::abandoned);
}

void HashedFile::append(std::string_view data) {
  write_all(file_.get(), data, shown_);
  const std::scoped_lock lock(mutex_);
  size_ += data.size();
  changed_.notify_one();
}

uint64_t HashedFile::finish() {
  enter(State::finished);
  return size_;
}

void HashedFile::enter(State state) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  changed_.notify_one();
}

std::string HashedFile::follow() {
  Sha256 hash;
  std::string buffer(128 * kKiB, '\0');
  for (uint64_t done = 0;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return done < size_ || state_ != State::growing; });
    if (state_ == State::abandoned) return "";
    if (done == size_) return hash.finish();
    const size_t wanted = std::min<uint64_t>(buffer.size(), size_ - done);
    lock.unlock();
    const ssize_t count = pread(file_.get(), buffer.data(), wanted, static_cast<off_t>(done));
    if (count == 0) fail("{} was cut short while it was being written\n  try again", shown_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("read", shown_);
    hash.add({buffer.data(), static_cast<size_t>(count)});
    done += static_cast<uint64_t>(count);
  }
}

}  // namespace pack
