#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assemble/manifest/manifest.h"

namespace pack::assemble {

// One entry of a gen_init_cpio list.
struct RootfsLine {
  // More than one for a file with hard links.
  std::vector<ImagePath> paths;
  Entry entry;
  // For a file.
  std::optional<Source> from;
};

// Takes OpenHCL's dialect too: ${VAR}, $VAR, and a `#[cfg(...)]` line that guards the next entry.
// `like_script` also follows OpenHCL's script where that is laxer: a symlink's target is not
// expanded, and a condition that guards nothing is no error.
std::vector<RootfsLine> parse_rootfs_config(std::string_view raw, const std::string& file,
                                            const Variables& variables, bool like_script = false);

}  // namespace pack::assemble
