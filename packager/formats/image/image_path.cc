#include "formats/image/image_path.h"

#include <fnmatch.h>

#include <span>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

using Names = std::span<const std::string_view>;

bool match_names(Names path, Names pattern) {
  if (pattern.empty()) return path.empty();
  if (path.empty()) return false;
  if (pattern[0] == "**") {
    // At the end it means "all that is inside", which leaves the directory itself.
    return pattern.size() == 1 || match_names(path, pattern.subspan(1)) ||
           match_names(path.subspan(1), pattern);
  }
  const bool same = path[0] == pattern[0] ||
                    fnmatch(std::string(pattern[0]).c_str(), std::string(path[0]).c_str(), 0) == 0;
  return same && match_names(path.subspan(1), pattern.subspan(1));
}

}  // namespace

ImagePath::ImagePath(std::string_view text) {
  append(text);
  if (text_.size() > kLongestPath) {
    fail("bad-path", "the path {:.60}... is longer than the kernel's {} bytes", text_,
         kLongestPath);
  }
}

void ImagePath::append(std::string_view text) {
  for (const std::string_view name : split(text, '/')) {
    if (name.empty() || name == ".") continue;
    if (name == "..")
      fail("bad-path", "the path `{}` has `..` in it\n  write the path that it means", text);
    if (name.size() > kLongestName) {
      fail("bad-path", "the name {:.60}... is longer than the kernel's {} bytes", name,
           kLongestName);
    }
    if (name.find('\0') != std::string_view::npos)
      fail("bad-path", "the path `{}` holds a NUL byte", text);
    if (!is_root()) text_ += '/';
    text_ += name;
  }
}

ImagePath ImagePath::parent() const {
  ImagePath parent;
  if (const size_t slash = text_.rfind('/'); slash > 0) parent.text_ = text_.substr(0, slash);
  return parent;
}

ImagePath ImagePath::operator/(std::string_view below) const {
  ImagePath child = *this;
  child.append(below);
  return child;
}

bool ImagePath::is_within(const ImagePath& directory) const {
  const size_t length = directory.text_.size();
  return directory.is_root() ||
         (text_.starts_with(directory.text_) && (text_.size() == length || text_[length] == '/'));
}

bool ImagePath::matches(const ImagePath& pattern) const {
  return !is_root() && match_names(split(text_, '/'), split(pattern.text_, '/'));
}

}  // namespace pack::inline formats
