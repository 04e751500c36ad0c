#include "base/cache_space.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

constexpr time_t kDay = 24 * 60 * 60;
// A piece is remade in milliseconds; a download may be gone from its server.
constexpr time_t kHeadStartOfDownloads = 30 * kDay;
constexpr size_t kHashDigits = 64;
constexpr size_t kAptStateDigits = 16;
const Strings kPieceFolders{kCachedPieces, kCachedStamps};
const Strings kDownloadFolders{kCachedContents, kCachedKeys};

// A running total, so that a build need not look at every file. Trimming counts afresh.
constexpr const char* kTally = "pack-tally";
constexpr std::string_view kTallyHeader = "version 1\n";

struct CachedFile {
  fs::path path;
  uint64_t room = 0;
  // The lowest goes first.
  std::pair<time_t, int64_t> worth;
};

// What is in `folder` under a name that starts with a hash. Drafts have a suffix.
std::vector<fs::path> named_by_hash(const fs::path& folder, size_t digits) {
  std::vector<fs::path> paths;
  if (!is_dir(folder)) return paths;
  for (const std::string& name : list_directory(folder)) {
    const size_t length = std::min(name.find_first_not_of("0123456789abcdef"), name.size());
    if (length == digits && (length == name.size() || name.ends_with(".tmp"))) {
      paths.push_back(folder / name);
    }
  }
  return paths;
}

std::vector<CachedFile> files_in(const fs::path& root, const Strings& folders) {
  std::vector<CachedFile> files;
  for (const std::string& folder : folders) {
    const time_t head_start = has(kDownloadFolders, folder) ? kHeadStartOfDownloads : 0;
    for (const fs::path& path : named_by_hash(root / folder, kHashDigits)) {
      struct stat status {};
      if (lstat(path.c_str(), &status) != 0) continue;
      files.push_back({path,
                       room_for(static_cast<uint64_t>(status.st_size)),
                       {status.st_mtim.tv_sec + head_start, status.st_mtim.tv_nsec}});
    }
  }
  return files;
}

CacheShare share_of(const std::string& name, const std::vector<CachedFile>& files) {
  CacheShare share{name, files.size()};
  for (const CachedFile& file : files) share.bytes += file.room;
  return share;
}

void remove_cached(const fs::path& path) {
  remove_tree(path);
  if (is_present(path)) fail_errno("remove", path.native());
}

// What a build that was killed has left.
void sweep_staging(const fs::path& root, time_t older_than) {
  const fs::path staging = root / kCacheStaging;
  if (!is_dir(staging)) return;
  for (const std::string& name : list_directory(staging)) {
    struct stat status {};
    if (name.starts_with("pack-") && lstat((staging / name).c_str(), &status) == 0 &&
        status.st_mtime <= std::time(nullptr) - older_than) {
      remove_tree(staging / name);
    }
  }
}

std::optional<uint64_t> read_tally(const fs::path& root) {
  if (!is_file(root / kTally)) return std::nullopt;
  const Bytes file = read_file(root / kTally);
  if (!file.view().starts_with(kTallyHeader) || !file.view().ends_with('\n')) return std::nullopt;
  return parse_number(trim(file.view().substr(kTallyHeader.size())));
}

void write_tally(const fs::path& root, uint64_t room) {
  // In place and of one length: ext4 waits for the disk when a file is truncated or replaced.
  write_all(open_file(root / kTally, O_WRONLY | O_CREAT).get(),
            fmt::format("{}{:020}\n", kTallyHeader, room), (root / kTally).native());
}

Fd lock_tally(const fs::path& root) {
  Fd folder = open_file(root, O_RDONLY);
  // Where there are no locks, the total is less exact.
  while (flock(folder.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return folder;
}

void trim_locked(const fs::path& root) {
  std::vector<CachedFile> files =
      files_in(root, {kCachedPieces, kCachedStamps, kCachedContents, kCachedKeys});
  uint64_t room = share_of("", files).bytes;
  // Some slack, so that the next build does not have to trim again.
  const uint64_t goal = room > cache_cap() ? cache_cap() / 10 * 9 : room;
  std::ranges::sort(files, {}, &CachedFile::worth);
  for (const CachedFile& file : files) {
    if (room <= goal) break;
    // Another build is about to rename a draft, unless it is old.
    const bool in_use = file.path.extension() == ".tmp" &&
                        file.worth.first > std::time(nullptr) + kHeadStartOfDownloads - kDay;
    if (in_use) continue;
    remove_cached(file.path);
    room -= file.room;
  }
  unlink((root / kTally).c_str());
  write_tally(root, room);
}

}  // namespace

std::vector<CacheShare> cache_usage(const fs::path& root) {
  CacheShare apt{"apt"};
  for (const fs::path& state : named_by_hash(root / "apt", kAptStateDigits)) {
    std::error_code error;
    for (fs::recursive_directory_iterator it(state, error), end; !error && it != end;
         it.increment(error)) {
      struct stat status {};
      if (lstat(it->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      ++apt.files;
      apt.bytes += room_for(static_cast<uint64_t>(status.st_size));
    }
  }
  return {share_of("pieces", files_in(root, {kCachedPieces})),
          share_of("stamps", files_in(root, {kCachedStamps})),
          share_of("downloads", files_in(root, kDownloadFolders)), apt};
}

uint64_t cache_cap() {
  const std::optional<std::string> text = environment("PACK_CACHE_SIZE");
  return text ? blame({"PACK_CACHE_SIZE"}, [&] { return parse_size(*text); }) : 10 * kGiB;
}

uint64_t room_for(uint64_t size) {
  return align_up(size, 4 * kKiB);
}

// Another build may trim the file away at any moment.
std::optional<Bytes> use_cached(const fs::path& path) {
  if (!is_file(path)) return std::nullopt;
  try {
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void count_cache_growth(const fs::path& root, uint64_t room) {
  const Fd lock = lock_tally(root);
  sweep_staging(root, kDay);
  const std::optional<uint64_t> before = read_tally(root);
  if (!before || *before > cache_cap() || room > cache_cap() - *before) return trim_locked(root);
  write_tally(root, *before + room);
}

void trim_cache(const fs::path& root) {
  if (!is_dir(root)) return;
  const Fd lock = lock_tally(root);
  sweep_staging(root, kDay);
  trim_locked(root);
}

void clear_cached_pieces(const fs::path& root) {
  for (const CachedFile& file : files_in(root, kPieceFolders)) remove_cached(file.path);
  sweep_staging(root, 0);
  unlink((root / kTally).c_str());
}

void clear_cache(const fs::path& root) {
  for (const CachedFile& file : files_in(root, kDownloadFolders)) remove_cached(file.path);
  for (const fs::path& state : named_by_hash(root / "apt", kAptStateDigits)) {
    const Fd lock = lock_exclusively(state, "using apt");
    remove_cached(state);
  }
  for (const fs::path& folder : named_by_hash(root / "perf-args", kHashDigits)) remove_tree(folder);
  clear_cached_pieces(root);
}

}  // namespace pack::inline base
