#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace pack::symbols {

constexpr const char* kIndexPath = "/usr/share/pack/debuginfo-index.json";

// The image's own list of its ELF files and its kernel, and of what the bundle holds for each.
struct DebuginfoIndex {
  static constexpr unsigned kVersion = 1;

  struct File {
    std::string path;
    std::string build_id;
    // Its key in the bundle: the build id, where it has one.
    std::string key;
    std::string holds;
    // It came with a tool, so its users cannot rebuild it.
    bool is_tool = false;
  };
  struct KernelEntry {
    std::string release;
    std::string build_id;
    std::string holds;
  };

  std::vector<File> files;
  std::optional<KernelEntry> kernel;

  static DebuginfoIndex parse(const Bytes& text);
  std::string text() const;
};

}  // namespace pack::symbols
