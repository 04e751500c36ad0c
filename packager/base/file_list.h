#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace pack {

class Stamps;

// A regular file, or a symlink if `link` is set. The path is relative, and implies its parents.
struct ListedFile {
  std::string path;
  Bytes data{};
  std::string link{};
};
using FileList = std::vector<ListedFile>;

// A bundle has eight names for each program, so the work here is in the kernel's path lookups.
// Hence each directory is opened once, and is one task. It points into the list.
struct Folder {
  std::string path;
  std::vector<const ListedFile*> files;
  std::vector<std::string_view> subfolders;
};
using Folders = std::vector<Folder>;

// Sorted by path. The top is ".".
Folders folders_of(const FileList& files);

// Writes under `directory`, on all cores. What is there under a listed name is replaced.
void write_files(const fs::path& directory, const Folders& folders);
// Notes what `write_files` has just made in a new directory that nobody else can reach.
void stamp_files(const fs::path& directory, const Folders& folders, Stamps& stamps);

// What must change for a directory to hold just what a list has. Folders come before what is in
// them.
struct ListChanges {
  // Regular files that are not there, or have other contents.
  FileList files;
  FileList missing_links;
  std::vector<std::string> missing_folders;
  // What the list does not have, with all that is under it.
  std::vector<std::string> surplus;

  size_t size() const {
    return files.size() + missing_links.size() + missing_folders.size() + surplus.size();
  }
};
// Compares every name and byte that `stamps` does not vouch for. Gives nothing if the directory
// cannot be read, or has something of another type, or a link to another place, under a listed
// name.
std::optional<ListChanges> changes_for(const fs::path& directory, const Folders& folders,
                                       Stamps* stamps = nullptr);

// Calls `visit(path, is_folder)` for `path` and all that is under it, parents first.
void walk_files(const fs::path& base, const std::string& path,
                const std::function<void(const std::string&, bool)>& visit);

}  // namespace pack
