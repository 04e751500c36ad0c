#include "build/output_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/directory.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "build/record.h"

namespace pack {
namespace {

// Lists both builds' files while they are moved one by one, in case that is cut short.
constexpr const char* kJournal = ".pack-journal";
constexpr const char* kInnerDraft = ".pack-draft";

// Calls `visit(path, is_folder)` for `path` and all that is under it, parents first.
void walk(const fs::path& base, const std::string& path, bool is_folder,
          const std::function<void(const std::string&, bool)>& visit) {
  visit(path, is_folder);
  if (!is_folder) return;
  const std::string full = base.native() + "/" + path;
  const auto descend = [&](std::string_view name, bool is_subfolder) {
    walk(base, fmt::format("{}/{}", path, name), is_subfolder, visit);
  };
  if (!for_each_name(open_folder(AT_FDCWD, full.c_str()), descend)) {
    fail("cannot list {}\n  make it readable, or choose another -o", full);
  }
}

bool is_real_folder(const fs::path& path) {
  return is_dir(path) && !fs::is_symlink(path);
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
  // The build that held the lock may have removed the directory that it made.
  do {
    created_ = !is_present(directory);
    make_directories(directory);
    lock_ = lock_exclusively(directory, "building into " + directory.native());
  } while (!is_same_directory(lock_, directory));
  directory_ = fs::canonical(directory);
  if (access(directory_.c_str(), W_OK) != 0) fail_errno("write to", directory.native());

  work_ = can_draft_beside(directory_) ? draft_beside(directory_) : directory_ / kInnerDraft;
  draft_ = work_ / "new";
  try {
    replace_links();
    if (created_) remove_if_interrupted(directory_, Removal::if_empty);
    remove_if_interrupted(work_);
    remove_tree(work_);
    if (is_present(work_)) {
      fail("cannot remove {}, which an earlier build left\n  remove it as its owner",
           work_.native());
    }
    make_directories(draft_);
  } catch (const Error&) {
    clean_up();
    throw;
  }
}

OutputDirectory::~OutputDirectory() {
  clean_up();
}

void OutputDirectory::clean_up() noexcept {
  if (!has_links_) remove_tree(work_);
  if (created_) rmdir(directory_.c_str());
  keep_if_interrupted(work_);
  keep_if_interrupted(directory_);
}

const std::set<std::string>& OutputDirectory::ours() {
  if (ours_) return *ours_;
  ours_ = previous_outputs(directory_);
  if (is_file(directory_ / kJournal)) {
    const Bytes journal = read_file(directory_ / kJournal);
    for (const std::string_view path : split(journal.view(), '\n')) ours_->emplace(path);
  }
  return *ours_;
}

void OutputDirectory::write_folder(const std::string& name, const FileList& files) {
  folders_[name] = paths_of(files);
  if (ours().contains(name) && holds_exactly(directory_ / name, files)) {
    unchanged_folders_.insert(name);
  } else {
    write_files(draft_ / name, files, directory_ / name);
  }
}

std::set<std::string> OutputDirectory::written() const {
  std::set<std::string> paths;
  for (const auto& [name, listed] : folders_) {
    paths.insert(name);
    for (const std::string& path : listed) paths.insert(name + "/" + path);
  }
  for (const std::string& top : list_directory(draft_)) {
    if (folders_.contains(top)) continue;
    walk(draft_, top, is_real_folder(draft_ / top),
         [&](const std::string& path, bool /*is_folder*/) { paths.insert(path); });
  }
  return paths;
}

void OutputDirectory::keep_foreign_files(const std::string& top) {
  const auto keep = [&](const std::string& path, bool is_folder) {
    if (ours().contains(path)) return;
    const fs::path old = directory_ / path;
    if (is_folder) return make_directories(draft_ / path);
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
  };
  walk(directory_, top, is_real_folder(directory_ / top), keep);
}

fs::path OutputDirectory::link_for(const std::string& top) const {
  return work_.lexically_relative(directory_) / "current" / top;
}

void OutputDirectory::replace_links() {
  has_links_ = true;
  for (const std::string& top : list_directory(directory_)) {
    const fs::path link = directory_ / top;
    std::error_code ignored;
    if (fs::read_symlink(link, ignored) != link_for(top)) continue;
    const fs::path real = work_ / "current" / top;
    if (is_present(real) ? exchange(real, link) : unlink(link.c_str()) == 0) continue;
    keep_if_interrupted(work_);
    fail_errno("replace", link.native());
  }
  has_links_ = false;
}

void OutputDirectory::switch_at_once(const std::set<std::string>& tops) {
  try {
    for (const std::string& top : tops) {
      const fs::path path = directory_ / top;
      if (!is_present(path)) {
        if (symlink(link_for(top).c_str(), path.c_str()) != 0) fail_errno("create", path.native());
        continue;
      }
      make_symlink(work_ / "old" / top, link_for(top));
      if (!exchange(work_ / "old" / top, path)) fail_errno("replace", path.native());
    }
    rename_file(work_ / "next", work_ / "current");
  } catch (const Error&) {
    replace_links();
    throw;
  }
  replace_links();
  unlink((directory_ / kJournal).c_str());
}

void OutputDirectory::move_one_by_one(const std::set<std::string>& tops) {
  std::set<std::string> journal = written();
  journal.insert(ours().begin(), ours().end());
  write_file(work_ / kJournal, join({journal.begin(), journal.end()}, "\n"));
  rename_file(work_ / kJournal, directory_ / kJournal);
  const auto move = [&](const std::string& top) {
    if (is_present(directory_ / top)) rename_file(directory_ / top, work_ / "old" / top);
    if (is_present(draft_ / top)) rename_file(draft_ / top, directory_ / top);
  };
  // With no record, a mixed directory is not taken for a build.
  unlink((directory_ / kRecordName).c_str());
  for (const std::string& top : tops) {
    if (top != kRecordName) move(top);
  }
  move(kRecordName);
  unlink((directory_ / kJournal).c_str());
}

void OutputDirectory::publish() {
  const Strings new_tops = list_directory(draft_);
  std::set<std::string> tops(new_tops.begin(), new_tops.end());
  for (const std::string& top : list_directory(directory_)) {
    if (unchanged_folders_.contains(top) || !(ours().contains(top) || tops.contains(top))) continue;
    tops.insert(top);
    keep_foreign_files(top);
  }
  make_directories(work_ / "old");
  const HeldSignals held;
  // The two links start the wrong way round, to learn whether this filesystem can exchange names.
  if (symlink("new", (work_ / "current").c_str()) == 0 &&
      symlink("old", (work_ / "next").c_str()) == 0 &&
      exchange(work_ / "current", work_ / "next")) {
    switch_at_once(tops);
  } else if (errno == EINVAL || errno == ENOSYS || errno == EPERM || errno == EOPNOTSUPP) {
    move_one_by_one(tops);
  } else {
    fail_errno("write to", work_.native());
  }
  created_ = false;
}

}  // namespace pack
