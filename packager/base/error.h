#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace pack {

// The place that asked for something: a line of a file, or a flag (then `line` is 0).
struct Origin {
  std::string file;
  int line = 0;

  std::string str() const;
  bool operator==(const Origin&) const = default;
};

// Bad usage, bad input or an I/O error. The first line gives the place and the cause; further
// lines, indented by two spaces, give details and the cure.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
  Error(const Origin& origin, const std::string& message);

  bool has_origin() const { return has_origin_; }

 private:
  bool has_origin_ = false;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail_at(const Origin& origin, fmt::format_string<Args...> format,
                          Args&&... args) {
  throw Error(origin, fmt::format(format, std::forward<Args>(args)...));
}

// Throws "cannot ACTION PATH: " and the text of errno.
[[noreturn]] void fail_errno(std::string_view action, std::string_view path);

// Runs `work`, and blames `origin` for any error that does not name a place of its own.
template <typename Work>
decltype(auto) blame(const Origin& origin, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.has_origin() || origin.file.empty()) throw;
    throw Error(origin, error.what());
  }
}

}  // namespace pack
