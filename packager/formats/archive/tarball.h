#pragma once

#include <map>
#include <string>

#include "base/bytes.h"
#include "formats/archive/initrd.h"

// Tarballs, zip files, and Debian and RPM packages, read through libarchive. `name` is for errors.

namespace pack::inline formats {

// Looks inside compression, but decodes only the first piece.
bool is_archive(const Bytes& file);

// The slow half of reading: strips compression, and a package's wrapping. The result can be cached.
Bytes unwrap_archive(const Bytes& file, const std::string& name);

struct ArchiveMember {
  ImagePath path;
  Entry entry;
  // For a hard link, the name that it is another name of.
  std::optional<ImagePath> first_name{};
};
// Visits the members of an unwrapped archive until `visit` returns false. Their data points into
// `plain` where it can. Returns where the last one ends.
uint64_t for_each_member(const Bytes& plain, const std::string& name,
                         const std::function<bool(ArchiveMember)>& visit);
// The entry that a member stands for, given those before it.
Entry resolve_hard_link(Tree& tree, ArchiveMember member, const std::string& name);

// Files that a later member replaces go into `hidden`.
Tree read_archive(const Bytes& plain, const std::string& name,
                  std::vector<ArchivedFile>* hidden = nullptr);

// Tarballs often wrap everything in one folder. This is that folder, else the root. A lone folder
// with one of the `own_names` is part of the contents.
ImagePath top_of(const FileSystem& root, const Strings& own_names);

// The fields of a Debian control file, or of the first stanza of `apt-cache show`.
using ControlFields = std::map<std::string, std::string>;
ControlFields parse_control(std::string_view text);
// All the stanzas of such a text.
std::vector<ControlFields> parse_stanzas(std::string_view text);
ControlFields read_deb_control(const Bytes& deb, const std::string& name);

}  // namespace pack::inline formats
