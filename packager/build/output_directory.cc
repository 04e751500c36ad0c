#include "build/output_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "build/record.h"

namespace pack {
namespace {

// Lists both builds' files while they are moved one by one, in case that is cut short.
constexpr const char* kJournal = ".pack-journal";
constexpr const char* kInnerDraft = ".pack-draft";

void list_under(const fs::path& base, const std::string& relative, std::set<std::string>& paths) {
  if (!relative.empty()) paths.insert(relative);
  if (fs::is_symlink(base / relative) || !is_dir(base / relative)) return;
  for (const std::string& name : list_directory(base / relative)) {
    list_under(base, fs::path(relative) / name, paths);
  }
}

bool is_same_directory(const Fd& open, const fs::path& path) {
  struct stat a {};
  struct stat b {};
  return fstat(open.get(), &a) == 0 && stat(path.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

bool can_draft_beside(const fs::path& directory) {
  struct statx status {};
  const bool is_mount = statx(AT_FDCWD, directory.c_str(), 0, STATX_TYPE, &status) == 0 &&
                        (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  return !is_mount && directory.has_filename() &&
         access(directory.parent_path().c_str(), W_OK) == 0;
}

bool exchange(const fs::path& a, const fs::path& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace

fs::path draft_beside(const fs::path& directory) {
  return directory.parent_path() / ("." + directory.filename().native() + kInnerDraft);
}

OutputDirectory::OutputDirectory(const fs::path& directory) {
  // The build that held the lock has swapped the directory, or removed the one that it made.
  do {
    created_ = !is_present(directory);
    make_directories(directory);
    lock_ = lock_exclusively(directory, "building into " + directory.native());
  } while (!is_same_directory(lock_, directory));
  directory_ = fs::canonical(directory);
  if (access(directory_.c_str(), W_OK) != 0) fail_errno("write to", directory.native());

  ours_ = previous_outputs(directory_);
  if (is_file(directory_ / kJournal)) {
    const Bytes journal = read_file(directory_ / kJournal);
    for (const std::string_view path : split(journal.view(), '\n')) ours_.emplace(path);
  }
  draft_ = can_draft_beside(directory_) ? draft_beside(directory_) : directory_ / kInnerDraft;
  remove_tree(draft_);
  make_directories(draft_);
  // The draft becomes the directory, and must stay locked until the old one is gone.
  draft_lock_ = lock_exclusively(draft_, "building into " + directory.native());
}

OutputDirectory::~OutputDirectory() {
  remove_tree(draft_);
  if (created_) rmdir(directory_.c_str());
}

std::set<std::string> OutputDirectory::written() const {
  std::set<std::string> paths;
  list_under(draft_, "", paths);
  return paths;
}

void OutputDirectory::keep_foreign_files(const std::string& top) const {
  std::set<std::string> paths;
  list_under(directory_, top, paths);
  for (const std::string& path : paths) {
    if (ours_.contains(path)) continue;
    const fs::path old = directory_ / path;
    if (is_dir(old) && !fs::is_symlink(old)) {
      make_directories(draft_ / path);
      continue;
    }
    if (is_present(draft_ / path)) {
      fail(
          "{} was not written by pack, and this build would replace it\n  move it away, or choose "
          "another -o",
          old.native());
    }
    make_directories((draft_ / path).parent_path());
    if (link(old.c_str(), (draft_ / path).c_str()) != 0) {
      fs::copy(old, draft_ / path, fs::copy_options::copy_symlinks);
    }
  }
}

void OutputDirectory::move_one_by_one(const std::set<std::string>& tops) const {
  const auto move = [&](const std::string& name) {
    const fs::path from = draft_ / name;
    const fs::path to = directory_ / name;
    if (is_present(from) && exchange(from, to)) return;
    if (is_present(to)) rename_file(to, draft_ / (name + ".old"));
    if (is_present(from)) rename_file(from, to);
  };
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  // With no record, a mixed directory is not taken for a build.
  unlink((directory_ / kRecordName).c_str());
  for (const std::string& name : tops) {
    if (name != kRecordName) move(name);
  }
  move(kRecordName);
  unlink((directory_ / kJournal).c_str());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void OutputDirectory::publish() {
  std::set<std::string> journal = written();
  const Strings new_tops = list_directory(draft_);
  std::set<std::string> tops(new_tops.begin(), new_tops.end());
  bool swappable = draft_.parent_path() != directory_ && !fs::equivalent(directory_, ".");
  for (const std::string& name : list_directory(directory_)) {
    if (!ours_.contains(name) && !tops.contains(name)) {
      swappable = false;
      continue;
    }
    tops.insert(name);
    keep_foreign_files(name);
  }
  if (swappable) fs::permissions(draft_, fs::status(directory_).permissions());
  if (!swappable || !exchange(draft_, directory_)) {
    journal.insert(ours_.begin(), ours_.end());
    replace_file(directory_ / kJournal, join({journal.begin(), journal.end()}, "\n"));
    move_one_by_one(tops);
  }
  created_ = false;
}

}  // namespace pack
