// How an Output replaces pack's own files in a directory, on any filesystem.
//
// The new files are written to `new` in a work folder. Foreign files inside a folder that is to be
// replaced are linked there too. Then each old path is moved to `old`, and each new one into its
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
#include "base/parallel.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

constexpr const char* kJournal = ".pack-journal";
// The journal has a line for each path, so a line break in one is written as this.
constexpr std::string_view kBreakInName("\0", 1);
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

// Empty for a name at the top.
std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string::npos ? 0 : slash);
}

void insert_with_parents(PathSet& paths, std::string path) {
  while (!path.empty() && paths.insert(path).second) path = parent_of(path);
}

class Replacement {
 public:
  Replacement(const fs::path& directory, const Output::Directory& contents) : contents_(contents) {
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

  fs::path draft() const { return work_ / "new"; }

  void make_draft() const {
    remove_tree(work_);
    if (is_present(work_)) {
      fail("io-error", "cannot remove {}, which an earlier run left\n  remove it as its owner",
           work_.native());
    }
    make_directories(draft());
    make_directories(old());
  }

  // What earlier runs wrote, whether they finished or not.
  const PathSet& ours() {
    if (ours_) return *ours_;
    ours_ = contents_.own_paths();
    if (is_file(directory_ / kJournal)) {
      const Bytes journal = read_file(directory_ / kJournal);
      for (const std::string_view path : split(journal.view(), '\n'))
        ours_->insert(replace_all(path, kBreakInName, "\n"));
    }
    return *ours_;
  }

  PathSet add_folder(const std::string& name, const FileList& files) {
    const PathSet& earlier = ours();
    const Strings found = paths_at(directory_, name);
    const PathSet present(found.begin(), found.end());
    std::vector<char> stays(files.size());
    parallel_for(files.size(), [&](size_t i) {
      const std::string path = name + "/" + files[i].path;
      stays[i] = static_cast<char>(earlier.contains(path) && present.contains(path) &&
                                   files[i].is_at(directory_ / path));
      if (stays[i] == 0) files[i].write_to(draft() / path);
    });
    PathSet all;
    for (size_t i = 0; i < files.size(); ++i) {
      insert_with_parents(all, name + "/" + files[i].path);
      if (stays[i] != 0) insert_with_parents(staying_, name + "/" + files[i].path);
    }
    present_.insert(present_.end(), found.begin() + 1, found.end());
    return all;
  }

  // A build may name its own kernel, since that comes out as it went in.
  bool would_change(const fs::path& input) {
    std::error_code absent;
    const fs::path file = fs::canonical(input, absent);
    const std::string path = file.lexically_relative(directory_);
    return ours().contains(path) && !staying_.contains(path) &&
           !(is_file(draft() / path) && read_file(draft() / path) == read_file(file));
  }

  void claim_draft() {
    ours();
    for (std::string& path : paths_under(draft())) ours_->insert(std::move(path));
  }

  void publish() {
    Strings journal = paths_under(draft());
    journal.insert(journal.end(), ours().begin(), ours().end());
    for (std::string& path : journal) path = replace_all(path, "\n", kBreakInName);
    write_file(work_ / kJournal, join(journal, "\n"));

    Moves moves;
    std::ranges::move(list_directory(directory_), std::back_inserter(present_));
    for (const std::string& path : to_move(present_)) {
      if (!ours().contains(path) && !is_present(draft() / path)) continue;
      keep_foreign_files(path);
      make_directories((old() / path).parent_path());
      moves.emplace_back(directory_ / path, old() / path);
    }
    const Strings coming =
        to_move(staying_.empty() ? list_directory(draft()) : paths_under(draft()));
    for (const std::string& path : std::views::reverse(coming)) {
      moves.emplace_back(draft() / path, directory_ / path);
    }
    move_all(moves);
    created_ = false;
  }

 private:
  using Moves = std::vector<std::pair<fs::path, fs::path>>;

  fs::path old() const { return work_ / "old"; }

  // One rename takes a folder with all that it holds, unless something in it stays.
  bool moves_whole(const std::string& path) const {
    const std::string parent = parent_of(path);
    return !staying_.contains(path) && (parent.empty() || staying_.contains(parent));
  }

  // The marker comes first.
  Strings to_move(Strings paths) const {
    std::erase_if(paths, [&](const std::string& path) { return !moves_whole(path); });
    std::ranges::stable_partition(
        paths, [&](const std::string& path) { return path == contents_.marker; });
    return paths;
  }

  // A run that was killed between its moves left folders out, and they may hold foreign files.
  void recover_folders() const {
    if (is_present(work_ / "current")) {
      fail("interrupted-write",
           "pack 0.1 was killed while it wrote to {}, and files there lead into {}\n"
           "  copy out what is yours, then remove both",
           directory_.native(), work_.native());
    }
    if (!is_file(directory_ / kJournal) || !is_dir(old())) return;
    for (const std::string& path : paths_under(old())) {
      if (is_dir(old() / path) && is_dir(draft() / path) && !is_present(directory_ / path)) {
        rename_file(draft() / path, directory_ / path);
      }
    }
  }

  void keep_foreign_files(const std::string& top) {
    for (const std::string& path : paths_at(directory_, top)) {
      if (ours().contains(path)) continue;
      const fs::path foreign = directory_ / path;
      const fs::path kept = draft() / path;
      if (top == contents_.exact_folder && !(is_dir(foreign) && is_dir(kept))) {
        fail("foreign-file",
             "{} was not written by pack, and would pass for a part of the image\n  move it away, "
             "or choose another -o",
             foreign.native());
      }
      if (fs::is_directory(fs::symlink_status(foreign))) {
        make_directories(kept);
        continue;
      }
      if (is_present(kept)) {
        fail("foreign-file",
             "{} was not written by pack, and this would replace it\n  move it away, or choose "
             "another -o",
             foreign.native());
      }
      make_directories(kept.parent_path());
      std::error_code error;
      if (link(foreign.c_str(), kept.c_str()) != 0) {
        fs::copy(foreign, kept, fs::copy_options::copy_symlinks, error);
      }
      if (error) fail("io-error", "cannot keep {}: {}", foreign.native(), error.message());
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

  const Output::Directory& contents_;
  fs::path directory_;
  fs::path work_;
  Fd lock_;
  std::optional<PathSet> ours_;
  // Files that are in place already, and their folders.
  PathSet staying_;
  // The paths of the directory that may have to move.
  Strings present_;
  bool created_ = false;
  // Then the work folder must stay, for the next run to recover from.
  bool is_half_moved_ = false;
};

}  // namespace

fs::path draft_beside(const fs::path& directory) {
  return directory.parent_path() / ("." + directory.filename().native() + kInnerDraft);
}

void Output::write(const Directory& contents) const {
  Replacement replacement(path_, contents);
  replacement.make_draft();
  const auto add_folder = [&](const std::string& name, const FileList& files) {
    return replacement.add_folder(name, files);
  };
  if (!contents.fill(replacement.draft(), add_folder)) return;
  if (contents.claims_its_names) replacement.claim_draft();
  parallel_for(replacement.ours().empty() ? 0 : inputs_.size(), [&](size_t i) {
    if (replacement.would_change(inputs_[i])) refuse_input(inputs_[i]);
  });
  replacement.publish();
}

}  // namespace pack::inline base
