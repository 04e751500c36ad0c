#include "symbols/bundle/bundle_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"

namespace pack::symbols {
namespace {

Fd make_and_lock(const fs::path& directory) {
  make_directories(directory);
  return lock_exclusively(directory, "changing " + directory.native());
}

fs::file_type type_at(const fs::path& path) {
  std::error_code absent;
  return fs::symlink_status(path, absent).type();
}

bool lists(const FileList& files, const std::string& path) {
  return std::ranges::find(files, path, &ListedFile::path) != files.end();
}

bool is_inside(const fs::path& directory, const std::string& path) {
  fs::path folder = directory;
  for (const fs::path& name : fs::path(path).parent_path()) {
    folder /= name;
    if (type_at(folder) != fs::file_type::directory) return false;
  }
  return true;
}

// Ours, and the one that perf made for it.
Strings folders_of(const fs::path& directory, const std::string& key) {
  Strings folders{object_folder(key), kallsyms_folder(key), vdso_folder(key)};
  std::error_code absent;
  const fs::path link = is_build_id(key) ? perf_link(key) : "";
  const fs::path target =
      (link.parent_path() / fs::read_symlink(directory / link, absent)).lexically_normal();
  if (target.filename() == key && target.is_relative() && *target.begin() != "..") {
    add_once(folders, target);
  }
  std::erase_if(folders, [&](const std::string& folder) { return !is_inside(directory, folder); });
  return folders;
}

}  // namespace

BundleWriter::BundleWriter(const fs::path& directory)
    : directory_(directory),
      lock_(make_and_lock(directory)),
      before_(directory),
      incoming_(directory / ".incoming") {
  remove_tree(incoming_);
  make_directories(incoming_);
  if (!is_present(directory_ / kBundleList)) put({kBundleList, Bytes(listing_text({}))});
}

BundleWriter::~BundleWriter() {
  remove_tree(incoming_);
}

void BundleWriter::make_parents(const std::string& path) const {
  fs::path folder = directory_;
  for (const fs::path& name : fs::path(path).parent_path()) {
    folder /= name;
    if (type_at(folder) == fs::file_type::directory) continue;
    if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      fail_errno("create the directory", folder.native());
    }
    if (type_at(folder) != fs::file_type::directory) {
      fail("foreign-file",
           "{} is a link or a file where a bundle has a directory\n  remove it, or use another "
           "bundle",
           folder.native());
    }
  }
}

bool BundleWriter::put(const ListedFile& file) {
  static std::atomic<unsigned> serial{0};
  make_parents(file.path);
  const fs::path path = directory_ / file.path;
  if (file.is_at(path)) return false;
  const fs::path draft = incoming_ / std::to_string(serial++);
  file.write_to(draft);
  // A copy that followed links has a directory here.
  if (type_at(path) == fs::file_type::directory) rename_file(path, draft.native() + ".old");
  rename_file(draft, path);
  return true;
}

void BundleWriter::erase(const std::string& path) const {
  if (!is_inside(directory_, path) || !is_present(directory_ / path)) return;
  // Moving it away takes one step, however much it holds.
  rename_file(directory_ / path, incoming_ / "erased");
  remove_tree(incoming_ / "erased");
  for (fs::path folder = fs::path(path).parent_path();
       !folder.empty() && rmdir((directory_ / folder).c_str()) == 0;) {
    folder = folder.parent_path();
  }
}

bool BundleWriter::write(const std::string& key, const BundleItem& item,
                         const std::optional<BundleItem>& old) {
  const FileList files = files_of(key, item);
  bool changed = false;
  for (const ListedFile& file : files) changed = put(file) || changed;
  if (changed && old) {
    // What is damaged is not among the files of `old`.
    FileList stale = files_of(key, *old);
    for (const std::string& folder : {object_folder(key), object_folder(key) + "/split"}) {
      if (!is_inside(directory_, folder + "/-")) continue;
      for (const std::string& name : list_directory(directory_ / folder)) {
        stale.push_back({folder + "/" + name});
      }
    }
    for (const ListedFile& file : stale) {
      if (!lists(files, file.path) && is_inside(directory_, file.path))
        unlink((directory_ / file.path).c_str());
    }
  }
  for (const std::string& folder : folders_of(directory_, key)) {
    utimensat(AT_FDCWD, (directory_ / folder).c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
  return changed;
}

void BundleWriter::write_listing(const Listing& listing) {
  const FileList links = links_by_path(listing);
  const FileList old_links = links_by_path(before_.listing());
  for (const ListedFile& link : old_links) {
    if (!lists(links, link.path)) erase(link.path);
  }
  for (const ListedFile& link : links) {
    // A writer that was killed may have left a link that the list lacks.
    const fs::path path = directory_ / link.path;
    if (!lists(old_links, link.path) && is_present(path) && !fs::is_symlink(path)) {
      fail("foreign-file",
           "{} was not written by pack, and this would replace it\n  move it away, or use another "
           "bundle",
           path.native());
    }
    put(link);
  }
  put({kBundleList, Bytes(listing_text(listing))});
}

void BundleWriter::remove(const std::string& key) {
  const Strings folders = folders_of(directory_, key);
  if (is_build_id(key)) {
    for (const std::string& link : {perf_link(key), perf_link(key) + ".debug", "buildid/" + key}) {
      erase(link);
    }
    if (as_recorded(key) != key) erase(perf_link(as_recorded(key)));
  }
  for (const std::string& folder : folders) erase(folder);
}

int64_t last_added(const fs::path& directory, const std::string& key) {
  Strings places = folders_of(directory, key);
  if (is_build_id(key) && std::ranges::none_of(places, [&](const std::string& folder) {
        return is_present(directory / folder);
      })) {
    places = {perf_link(key), perf_link(key) + ".debug"};
  }
  int64_t latest = 0;
  for (const std::string& place : places) {
    struct stat status {};
    if (lstat((directory / place).c_str(), &status) == 0)
      latest = std::max(latest, status.st_mtime);
  }
  return latest;
}

}  // namespace pack::symbols
