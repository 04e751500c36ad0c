#include "build/output_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "build/record.h"

namespace pack {
namespace {

// Lists both builds' files while they are moved one by one, in case that is cut short.
constexpr const char* kJournal = ".pack-journal";
constexpr const char* kInnerDraft = ".pack-draft";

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

Strings paths_of(const std::string& top, const Folders& folders) {
  const auto under_top = [&](const std::string& path) { return fmt::format("{}/{}", top, path); };
  Strings paths;
  for (const Folder& folder : folders) {
    paths.push_back(folder.path == "." ? top : under_top(folder.path));
    for (const ListedFile* file : folder.files) paths.push_back(under_top(file->path));
  }
  return paths;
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
  draft_ = new_side(work_);
  settle_switch(directory_, work_);
  try {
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
  if (!is_switching_) remove_tree(work_);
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

void OutputDirectory::write_folder(const std::string& name, const FileList& files, Stamps* stamps) {
  const Folders folders = folders_of(files);
  folders_[name] = paths_of(name, folders);
  const std::optional<ListChanges> changes =
      ours().contains(name) ? changes_for(directory_ / name, folders, stamps) : std::nullopt;
  // A path costs several times as much to switch as to write.
  if (changes && changes->size() <= 32 + files.size() / 4) return patch_folder(name, *changes);
  write_files(draft_ / name, folders);
  if (stamps != nullptr) stamp_files(draft_ / name, folders, *stamps);
}

void OutputDirectory::patch_folder(const std::string& name, const ListChanges& changes) {
  patched_folders_.insert(name);
  const std::string prefix = name + "/";
  if (!changes.files.empty()) write_files(draft_ / name, folders_of(changes.files));
  for (const ListedFile& file : changes.files) {
    if (is_present(directory_ / name / file.path)) refuse_if_foreign(prefix + file.path);
    switch_.replaced.insert(prefix + file.path);
  }
  for (const std::string& path : changes.missing_folders) {
    switch_.new_folders.push_back(prefix + path);
  }
  for (const ListedFile& link : changes.missing_links) {
    switch_.new_links.push_back({prefix + link.path, {}, link.link});
  }
  for (const std::string& path : changes.surplus) {
    if (!ours().contains(prefix + path)) continue;
    if (fs::is_regular_file(fs::symlink_status(directory_ / name / path))) {
      switch_.replaced.insert(prefix + path);
    } else {
      switch_.leftovers.push_back(prefix + path);
    }
  }
}

Strings OutputDirectory::written() const {
  Strings paths;
  for (const auto& [name, listed] : folders_)
    paths.insert(paths.end(), listed.begin(), listed.end());
  for (const std::string& top : list_directory(draft_)) {
    if (folders_.contains(top)) continue;
    walk_files(draft_, top,
               [&](const std::string& path, bool /*is_folder*/) { paths.push_back(path); });
  }
  std::ranges::sort(paths);
  return paths;
}

void OutputDirectory::refuse_if_foreign(const std::string& path) {
  if (ours().contains(path)) return;
  fail(
      "{} was not written by pack, and this build would replace it\n  move it away, or choose "
      "another -o",
      (directory_ / path).native());
}

void OutputDirectory::keep_foreign_files(const std::string& top) {
  const auto keep = [&](const std::string& path, bool is_folder) {
    if (ours().contains(path)) return;
    const fs::path old = directory_ / path;
    if (is_folder) return make_directories(draft_ / path);
    if (is_present(draft_ / path)) refuse_if_foreign(path);
    make_directories((draft_ / path).parent_path());
    if (link(old.c_str(), (draft_ / path).c_str()) != 0) {
      fs::copy(old, draft_ / path, fs::copy_options::copy_symlinks);
    }
  };
  walk_files(directory_, top, keep);
}

void OutputDirectory::publish() {
  for (const std::string& top : list_directory(draft_)) {
    if (!patched_folders_.contains(top)) switch_.replaced.insert(top);
  }
  for (const std::string& top : list_directory(directory_)) {
    if (patched_folders_.contains(top)) continue;
    if (ours().contains(top)) switch_.replaced.insert(top);
    if (switch_.replaced.contains(top)) keep_foreign_files(top);
  }

  const HeldSignals held;
  is_switching_ = true;
  keep_if_interrupted(work_);
  const auto done_switching = [&] {
    is_switching_ = false;
    remove_if_interrupted(work_);
  };
  try {
    if (!switch_over(directory_, work_, switch_)) move_one_by_one();
  } catch (const Error&) {
    settle_switch(directory_, work_);
    done_switching();
    throw;
  }
  done_switching();
  unlink((directory_ / kJournal).c_str());
  created_ = false;
}

void OutputDirectory::move_one_by_one() {
  Strings journal = written();
  journal.insert(journal.end(), ours().begin(), ours().end());
  write_file(work_ / kJournal, join(journal, "\n"));
  rename_file(work_ / kJournal, directory_ / kJournal);
  // With no record, a mixed directory is not taken for a build.
  switch_one_by_one(directory_, work_, switch_, kRecordName);
}

}  // namespace pack
