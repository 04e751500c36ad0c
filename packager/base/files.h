#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"

struct stat;

namespace pack::inline base {

namespace fs = std::filesystem;

// An open file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }

 private:
  int fd_;
};

Fd open_file(const fs::path& path, int flags, unsigned mode = 0666);
void write_all(int fd, std::string_view data, std::string_view name);

// Large files are mapped and small ones read; no descriptor stays open. Pipes work too.
Bytes read_file(const fs::path& path);
// `status` is that of the file that was opened, before it was read.
Bytes read_file(const fs::path& path, struct stat& status);
// Makes the parent directories as well.
void write_file(const fs::path& path, const Bytes& data, unsigned mode = 0666);
void write_file(const fs::path& path, std::string_view data, unsigned mode = 0666);
// Readers see the old file or the new one, never a part. What a user asked for is an Output
// instead.
void replace_file(const fs::path& path, const std::function<void(const Sink&)>& produce,
                  unsigned mode = 0666);
void replace_file(const fs::path& path, std::string_view data);

void make_directories(const fs::path& path);
// Also makes the parents. An existing link of that name is replaced.
void make_symlink(const fs::path& link, const fs::path& target);
void rename_file(const fs::path& from, const fs::path& to);
// Best effort; read-only directories are no obstacle.
void remove_tree(const fs::path& path) noexcept;
// The names in a directory, sorted.
std::vector<std::string> list_directory(const fs::path& path);

// These follow symlinks, and take an unreadable path for an absent one.
bool is_file(const fs::path& path);
bool is_dir(const fs::path& path);
// A dangling symlink counts.
bool is_present(const fs::path& path);

// For a path that a user typed. Fails if nothing is there, with the nearest name and `cure`.
void require_input(const fs::path& path, std::string_view cure);

// The value of an environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

// $TMPDIR, else /tmp.
fs::path temp_root();

// A fresh directory that is removed with all it holds.
class TempDir {
 public:
  explicit TempDir(const fs::path& parent = temp_root());
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

// Holds an exclusive lock on an existing file or directory, waiting for other processes.
Fd lock_exclusively(const fs::path& path, std::string_view what_others_do);

// Under temp_root(). It goes when it is closed.
Fd nameless_file();
constexpr const char* kNamelessFile = "a temporary file under $TMPDIR or /tmp";

// Collects bytes in a nameless temporary file, which keeps them out of anonymous memory.
class Spool {
 public:
  void append(std::string_view data);
  // Appends zeros until it has this size.
  void pad_to(uint64_t end);
  uint64_t size() const { return written_ + pending_.size(); }
  Bytes finish();

 private:
  void write(std::string_view data);

  Fd file_;
  uint64_t written_ = 0;
  std::string pending_;
};

}  // namespace pack::inline base
