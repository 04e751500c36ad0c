#pragma once

#include <fmt/core.h>

#include <utility>

#include "base/diagnostic.h"

namespace pack::inline base {

// Bad usage, bad input or an I/O error.
class Error : public std::runtime_error {
 public:
  explicit Error(Diagnostic diagnostic)
      : std::runtime_error(diagnostic.message()), diagnostic_(std::move(diagnostic)) {}

  const Diagnostic& diagnostic() const { return diagnostic_; }

 private:
  Diagnostic diagnostic_;
};

[[noreturn]] void throw_error(DiagnosticId id, const Origin& place, std::string_view message);

template <typename... Args>
[[noreturn]] void fail(DiagnosticId id, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(id, {}, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail_at(const Origin& place, DiagnosticId id, fmt::format_string<Args...> format,
                          Args&&... args) {
  throw_error(id, place, fmt::format(format, std::forward<Args>(args)...));
}

// Throws "cannot ACTION PATH: " and the text of errno.
[[noreturn]] void fail_errno(std::string_view action, std::string_view path);

// Runs `work`, and blames `origin` for any error that does not name a place of its own.
template <typename Work>
decltype(auto) blame(const Origin& origin, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (!error.diagnostic().place.file.empty() || origin.file.empty()) throw;
    Diagnostic placed = error.diagnostic();
    placed.place = origin;
    throw Error(std::move(placed));
  }
}

}  // namespace pack::inline base
