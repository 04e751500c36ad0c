#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "base/directory.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/overflow.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

// A process has about 65,000 mappings in all, so small files are not worth one.
constexpr size_t kMapFrom = 16 * kKiB;
constexpr size_t kSpoolBuffer = 256 * kKiB;
// Stops /dev/zero and its like before they fill the disk.
constexpr uint64_t kLargestStream = 4 * kGiB;

Bytes read_to_end(int fd, const fs::path& path) {
  Spool spool;
  std::array<char, 64 * kKiB> buffer;  // NOLINT(*-member-init): filled by read
  for (;;) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return spool.finish();
    if (count < 0 && errno != EINTR) fail_errno("read", path.native());
    if (count > 0) spool.append({buffer.data(), static_cast<size_t>(count)});
    if (spool.size() > kLargestStream)
      fail("past-limit", "{} has given 4 GiB and does not end", path.native());
  }
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Fd open_file(const fs::path& path, int flags, unsigned mode) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (fd < 0) fail_errno((flags & O_CREAT) != 0 ? "create" : "open", path.native());
  return Fd(fd);
}

void write_all(int fd, std::string_view data, std::string_view name) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count < 0 && errno == EFAULT) {
      const char* input = mapped_file_at(data.data());
      fail("input-changed",
           "{} changed while it was being read\n  try again when nothing writes to it",
           input != nullptr ? input : "an input");
    }
    if (count < 0 && errno != EINTR) fail_errno("write", name);
    if (count > 0) data.remove_prefix(static_cast<size_t>(count));
  }
}

Bytes read_file(const fs::path& path) {
  struct stat status {};
  return read_file(path, status);
}

Bytes read_file(const fs::path& path, struct stat& status) {
  const Fd file = open_file(path, O_RDONLY);
  if (fstat(file.get(), &status) != 0) fail_errno("read", path.native());
  const auto size = static_cast<size_t>(S_ISREG(status.st_mode) ? status.st_size : 0);
  if (auto copy = read_into_overflow(file.get(), size, size >= kMapFrom, path.native()))
    return *copy;
  if (size >= kMapFrom) {
    try {
      return Bytes::map(file.get(), size, path.native());
    } catch (const Error&) {
      // Some files can only be read, such as /proc/config.gz.
    }
  }
  return read_to_end(file.get(), path);
}

void write_file(const fs::path& path, const Bytes& data, unsigned mode) {
  make_directories(path.parent_path());
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  data.stream([&](std::string_view piece) { write_all(file.get(), piece, path.native()); });
}

void write_file(const fs::path& path, std::string_view data, unsigned mode) {
  write_file(path, Bytes::borrow(data), mode);
}

void replace_file(const fs::path& path, std::string_view data) {
  replace_file(path, [&](const Sink& sink) { sink(data); });
}

void replace_file(const fs::path& path, const std::function<void(const Sink&)>& produce,
                  unsigned mode) {
  static std::atomic<int> serial{0};
  const fs::path draft = fmt::format("{}.{}-{}.tmp", path.native(), getpid(), serial++);
  remove_if_interrupted(draft);
  try {
    make_directories(path.parent_path());
    const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, mode);
    produce([&](std::string_view data) { write_all(file.get(), data, path.native()); });
    rename_file(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  keep_if_interrupted(draft);
}

void make_directories(const fs::path& path) {
  if (path.empty()) return;
  std::error_code error;
  fs::create_directories(path, error);
  if (!error) return;
  errno = error.value();
  fail_errno("create the directory", path.native());
}

void make_symlink(const fs::path& link, const fs::path& target) {
  if (symlink(target.c_str(), link.c_str()) == 0) return;
  make_directories(link.parent_path());
  unlink(link.c_str());
  if (symlink(target.c_str(), link.c_str()) != 0) fail_errno("create the link", link.native());
}

void rename_file(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_errno("replace", to.native());
}

void remove_tree(const fs::path& path) noexcept {
  remove_under(AT_FDCWD, path.c_str());
}

std::vector<std::string> list_directory(const fs::path& path) {
  std::vector<std::string> names;
  const auto collect = [&](std::string_view name, bool /*is_folder*/) { names.emplace_back(name); };
  const Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.get() < 0 || !for_each_name(folder, collect)) fail_errno("list", path.native());
  std::ranges::sort(names);
  return names;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_dir(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_present(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

void require_input(const fs::path& path, std::string_view cure) {
  if (is_present(path) || errno != ENOENT) return;
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const bool can_list = is_dir(folder) && access(folder.c_str(), R_OK) == 0;
  const std::string hint =
      can_list ? did_you_mean(path.filename().native(), list_directory(folder)) : "";
  fail("io-error", "cannot open {}: No such file or directory{}\n  {}", path.native(), hint, cure);
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path temp_root() {
  return fs::absolute(environment("TMPDIR").value_or("/tmp"));
}

TempDir::TempDir(const fs::path& parent) {
  make_directories(parent);
  std::string name = parent / "pack-XXXXXX";
  const HeldSignals held;
  if (mkdtemp(name.data()) == nullptr) fail_errno("create a directory in", parent.native());
  path_ = name;
  remove_if_interrupted(path_);
}

TempDir::~TempDir() {
  remove_tree(path_);
  keep_if_interrupted(path_);
}

Fd lock_exclusively(const fs::path& path, std::string_view what_others_do) {
  Fd file = open_file(path, O_RDONLY);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  // Some network filesystems have no locks; working unlocked beats not working.
  if (errno != EWOULDBLOCK) return file;
  note("waiting", "waiting for another pack that is {}", what_others_do);
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_errno("lock", path.native());
  }
  return file;
}

Fd nameless_file() {
  std::string name = temp_root() / "pack-XXXXXX";
  const HeldSignals held;
  Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (file.get() < 0) fail_errno("create a temporary file in", temp_root().native());
  unlink(name.c_str());
  return file;
}

void Spool::append(std::string_view data) {
  if (pending_.size() + data.size() <= kSpoolBuffer) {
    pending_ += data;
    return;
  }
  write(pending_);
  pending_.clear();
  write(data);
}

void Spool::pad_to(uint64_t end) {
  if (end <= size()) return;
  if (end - size() <= kSpoolBuffer) return append(std::string(end - size(), '\0'));
  // A hole takes no room.
  write(std::exchange(pending_, {}));
  if (ftruncate(file_.get(), static_cast<off_t>(end)) != 0) fail_errno("write", kNamelessFile);
  lseek(file_.get(), 0, SEEK_END);
  written_ = end;
}

void Spool::write(std::string_view data) {
  if (file_.get() < 0) file_ = nameless_file();
  write_all(file_.get(), data, kNamelessFile);
  written_ += data.size();
}

Bytes Spool::finish() {
  if (file_.get() < 0) {
    return size() < kMapFrom ? Bytes(std::move(pending_)) : keep_or_overflow(std::move(pending_));
  }
  write(pending_);
  pending_.clear();
  return Bytes::map(file_.get(), written_, "a temporary file");
}

}  // namespace pack::inline base
