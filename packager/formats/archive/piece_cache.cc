#include "formats/archive/piece_cache.h"

#include <fcntl.h>

#include "base/cache_space.h"
#include "base/hash.h"
#include "base/log.h"

namespace pack::inline formats {
namespace {

// It is part of each key. Raise it when a file's layout changes, or how a part is framed.
constexpr unsigned kVersion = 1;

// What follows the stream in a file. With the key in it, a file under another's name is refused.
std::string seal(const std::string& key, std::string_view stream) {
  return fmt::format("\npack piece {} {} {:016x} {:08x}\n", kVersion, key, stream.size(),
                     crc32(Bytes::borrow(stream)));
}

}  // namespace

std::string PieceCache::key_of(const Compression& compression, LaidEntries piece, uint64_t offset,
                               uint64_t size) {
  Sha256 key;
  key.add(fmt::format("{} {} {} {}+{}\n", kVersion, compression.str(),
                      compressor_identity(compression.codec), offset, size));
  for (const LaidEntry& entry : piece) {
    key.add(fmt::format("{} {} {}\n", entry.header.size(), entry.tail.size(),
                        entry.data.empty() ? "" : sha256(entry.data)));
    key.add(entry.header);
    key.add(entry.tail);
  }
  return key.finish();
}

std::optional<std::string> PieceCache::find(const std::string& key) const {
  const fs::path path = root_ / kCachedPieces / key;
  // A copy, not a mapping: what was checked must be what is used.
  std::string stream(use_cached(path).value_or(Bytes()).view());
  const size_t seal_size = seal(key, "").size();
  if (stream.size() <= seal_size) return std::nullopt;
  const size_t size = stream.size() - seal_size;
  if (!stream.ends_with(seal(key, {stream.data(), size}))) return std::nullopt;
  stream.resize(size);
  return stream;
}

void PieceCache::stage(const std::string& key, std::string_view stream) {
  try {
    std::unique_lock lock(mutex_);
    if (has_given_up_) return;
    if (!staging_) staging_.emplace(root_ / kCacheStaging);
    const fs::path path = *staging_ / key;
    lock.unlock();
    const std::string ending = seal(key, stream);
    const Fd file = open_file(path, O_WRONLY | O_CREAT);
    write_all(file.get(), stream, path.native());
    write_all(file.get(), ending, path.native());
    lock.lock();
    staged_sizes_[key] = stream.size() + ending.size();
  } catch (const Error& error) {
    give_up(error);
  }
}

void PieceCache::commit() {
  if (has_given_up_ || staged_sizes_.empty()) return;
  try {
    make_directories(root_ / kCachedPieces);
    uint64_t room = 0;
    for (const auto& [key, size] : staged_sizes_) {
      const fs::path path = root_ / kCachedPieces / key;
      if (is_dir(path)) remove_tree(path);
      rename_file(*staging_ / key, path);
      room += room_for(size);
    }
    staged_sizes_.clear();
    count_cache_growth(root_, room);
  } catch (const Error& error) {
    give_up(error);
  }
}

void PieceCache::give_up(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_given_up_, true)) return;
  // The disk may be full, and the outputs need the room more.
  staging_.reset();
  warn("not-cached", "this build's pieces are not cached, so the next will be no faster\n  {}",
       error.diagnostic().cause);
}

}  // namespace pack::inline formats
