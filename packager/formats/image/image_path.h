#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace pack::inline formats {

// An absolute path inside an image, with no empty, `.` or `..` parts. It is never a host path.
// A parent sorts before its children.
class ImagePath {
 public:
  ImagePath() = default;
  // The leading slash is optional. A `..`, or a name that the kernel would refuse, is an error.
  explicit ImagePath(std::string_view text);

  const std::string& str() const { return text_; }
  // Without the leading slash, as archives name their members.
  std::string relative() const { return text_.substr(1); }
  bool is_root() const { return text_.size() == 1; }
  std::string name() const { return text_.substr(text_.rfind('/') + 1); }
  ImagePath parent() const;
  ImagePath operator/(std::string_view below) const;
  // True for the path itself too.
  bool is_within(const ImagePath& directory) const;
  // `*`, `?` and `[...]` stay within one name; `**` stands for any number of directories.
  bool matches(const ImagePath& pattern) const;

  auto operator<=>(const ImagePath&) const = default;

  static constexpr size_t kLongestName = 255;
  static constexpr size_t kLongestPath = 4095;

 private:
  friend class Tree;
  void append(std::string_view text);

  std::string text_ = "/";
};

}  // namespace pack::inline formats
