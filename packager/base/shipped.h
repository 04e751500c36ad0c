#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/bytes.h"

namespace pack::inline base {

// A file that ships inside the binary, under its path in the source tree.
struct ShippedFile {
  std::string_view path;
  std::string_view data;
};

// Defined in a file that cmake/embed.cmake generates.
std::span<const ShippedFile> shipped_files();

inline std::optional<Bytes> find_shipped(std::string_view path) {
  for (const ShippedFile& file : shipped_files()) {
    if (file.path == path) return Bytes::borrow(file.data);
  }
  return std::nullopt;
}

// How a path among the shipped files is told from a path on the host.
constexpr std::string_view kShippedPrefix = "pack:";

}  // namespace pack::inline base
