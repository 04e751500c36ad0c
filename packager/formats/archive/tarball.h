#pragma once

#include <map>
#include <string>

#include "base/bytes.h"
#include "formats/image/tree.h"

// Tarballs, zip files and Debian packages, read through libarchive. `name` is for errors.

namespace pack::inline formats {

// Looks inside compression, but decodes only the first piece.
bool is_archive(const Bytes& file);

// The slow half of reading: strips compression, and a package's wrapping. The result can be cached.
Bytes unwrap_archive(const Bytes& file, const std::string& name);

// The entries of an unwrapped archive. Their data points into `plain` where it can.
Tree read_archive(const Bytes& plain, const std::string& name);

// Tarballs often wrap everything in one folder. This is that folder, else the root. A lone folder
// with one of the `own_names` is part of the contents.
ImagePath top_of(const FileSystem& root, const Strings& own_names);

// The fields of a Debian control file, or of the first stanza of `apt-cache show`.
using ControlFields = std::map<std::string, std::string>;
ControlFields parse_control(std::string_view text);
ControlFields read_deb_control(const Bytes& deb, const std::string& name);

}  // namespace pack::inline formats
