// How an Output replaces pack's own files in a directory, on any filesystem.
//
// The new files are written to `new` in a work folder. Foreign files inside a folder that is to be
// replaced are linked there too. Then each old name is moved to `old`, and each new one into its
// place. A journal lists the files of both runs meanwhile, so that after a kill the next run can
// still tell them from foreign ones.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/file_list.h"
#include "base/interrupt.h"
#include "base/output.h"
#include "base/text.h"

namespace pack {
namespace {

constexpr const char* kJournal = ".pack-journal";
constexpr const char* kInnerDraft = ".pack-draft";

using PathSet = std::set<std::string>;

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

class Replacement {
 public:
  explicit Replacement(const fs::path& directory) {
    // The run that held the lock may have removed the directory that it made.
    do {
      created_ = !is_present(directory);
      make_directories(directory);
      lock_ = lock_exclusively(directory, "building into " + directory.native());
    } while (!is_same_directory(lock_, directory));
    directory_ = fs::canonical(directory);
    if (access(directory_.c_str(), W_OK) != 0) fail_errno("write to", directory.native());
    work_ = can_draft_beside(directory_) ? draft_beside(directory_) : directory_ / kInnerDraft;
    recover_folders();
    if (created_) remove_if_interrupted(directory_, Removal::if_empty);
    remove_if_interrupted(work_);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  ~Replacement() {
    if (!is_half_moved_) remove_tree(work_);
    if (created_) rmdir(directory_.c_str());
    keep_if_interrupted(work_);
    keep_if_interrupted(directory_);
  }

  const fs::path& directory() const { return directory_; }
  fs::path draft() const { return work_ / "new"; }

  void make_draft() const {
    remove_tree(work_);
    if (is_present(work_)) {
      fail("cannot remove {}, which an earlier run left\n  remove it as its owner", work_.native());
    }
    make_directories(draft());
    make_directories(old());
  }

  void add_journaled(PathSet& ours) const {
    if (!is_file(directory_ / kJournal)) return;
    const Bytes journal = read_file(directory_ / kJournal);
    for (const std::string_view path : split(journal.view(), '\n')) ours.emplace(path);
  }

  void publish(const PathSet& ours, const std::string& marker) {
    Strings journal = paths_under(draft());
    journal.insert(journal.end(), ours.begin(), ours.end());
    write_file(work_ / kJournal, join(journal, "\n"));

    Moves moves;
    for (const std::string& name : marker_first(directory_, marker)) {
      if (!ours.contains(name) && !is_present(draft() / name)) continue;
      keep_foreign_files(name, ours);
      moves.emplace_back(directory_ / name, old() / name);
    }
    const Strings names = marker_first(draft(), marker);
    for (const std::string& name : std::views::reverse(names)) {
      moves.emplace_back(draft() / name, directory_ / name);
    }
    move_all(moves);
    created_ = false;
  }

 private:
  using Moves = std::vector<std::pair<fs::path, fs::path>>;

  fs::path old() const { return work_ / "old"; }

  static Strings marker_first(const fs::path& folder, const std::string& marker) {
    Strings names = list_directory(folder);
    std::ranges::stable_partition(names, [&](const std::string& name) { return name == marker; });
    return names;
  }

  // A run that was killed between its moves left folders out, and they may hold foreign files.
  void recover_folders() const {
    if (is_present(work_ / "current")) {
      fail(
          "pack 0.1 was killed while it wrote to {}, and files there lead into {}\n  copy out what "
          "is yours, then remove both",
          directory_.native(), work_.native());
    }
    if (!is_file(directory_ / kJournal) || !is_dir(old())) return;
    for (const std::string& name : list_directory(old())) {
      if (is_dir(old() / name) && is_dir(draft() / name) && !is_present(directory_ / name)) {
        rename_file(draft() / name, directory_ / name);
      }
    }
  }

  void keep_foreign_files(const std::string& top, const PathSet& ours) const {
    for (const std::string& path : paths_at(directory_, top)) {
      if (ours.contains(path)) continue;
      const fs::path foreign = directory_ / path;
      const fs::path kept = draft() / path;
      if (fs::is_directory(fs::symlink_status(foreign))) {
        make_directories(kept);
        continue;
      }
      if (is_present(kept)) {
        fail(
            "{} was not written by pack, and this would replace it\n  move it away, or choose "
            "another -o",
            foreign.native());
      }
      make_directories(kept.parent_path());
      std::error_code error;
      if (link(foreign.c_str(), kept.c_str()) != 0) {
        fs::copy(foreign, kept, fs::copy_options::copy_symlinks, error);
      }
      if (error) fail("cannot keep {}: {}", foreign.native(), error.message());
    }
  }

  // If one move fails, those before it are undone.
  void move_all(const Moves& moves) {
    const HeldSignals held;
    const fs::path journal = directory_ / kJournal;
    const bool was_whole = !is_present(journal);
    rename_file(work_ / kJournal, journal);
    size_t done = 0;
    try {
      for (; done < moves.size(); ++done) rename_file(moves[done].first, moves[done].second);
    } catch (const Error&) {
      while (done > 0 && rename(moves[done - 1].second.c_str(), moves[done - 1].first.c_str()) == 0)
        --done;
      is_half_moved_ = done > 0;
      if (is_half_moved_) keep_if_interrupted(work_);
      if (was_whole && !is_half_moved_) unlink(journal.c_str());
      throw;
    }
    unlink(journal.c_str());
  }

  fs::path directory_;
  fs::path work_;
  Fd lock_;
  bool created_ = false;
  // Then the work folder must stay, for the next run to recover from.
  bool is_half_moved_ = false;
};

}  // namespace

fs::path draft_beside(const fs::path& directory) {
  return directory.parent_path() / ("." + directory.filename().native() + kInnerDraft);
}

void Output::write(const Directory& contents) const {
  Replacement replacement(path_);
  replacement.make_draft();
  if (!contents.fill(replacement.draft())) return;
  PathSet ours = contents.own_paths();
  replacement.add_journaled(ours);
  for (const fs::path& input : inputs_) {
    const fs::path inside = input.lexically_relative(replacement.directory());
    // A build may name its own kernel, since that comes out as it went in.
    const fs::path successor = replacement.draft() / inside;
    if (ours.contains(inside) &&
        !(is_file(successor) && read_file(successor) == read_file(input))) {
      refuse_input(input);
    }
  }
  replacement.publish(ours, contents.marker);
}

}  // namespace pack
