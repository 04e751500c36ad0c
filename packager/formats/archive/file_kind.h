#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/diagnostic.h"

namespace pack::inline formats {

// What data looks like, for telling users what they gave us: "a tar archive", "text".
std::string describe_contents(std::string_view data);

// A filesystem, disk or archive that pack knows and has no reader for. The cause is what it looks
// like, and the cure says how to get at its files.
std::optional<Fault> closed_container(std::string_view data);

bool is_tar(std::string_view data);
bool is_deb(std::string_view data);
bool is_zip(std::string_view data);
bool is_rpm(std::string_view data);
bool is_ext(std::string_view data);
bool is_squashfs(std::string_view data);
// With a partition table.
bool is_disk(std::string_view data);
bool is_verity_hash_tree(std::string_view data);

}  // namespace pack::inline formats
