#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pack::inline formats {

// What data looks like, for telling users what they gave us: "a tar archive", "text".
std::string describe_contents(std::string_view data);

// The same, if it is a filesystem, disk or archive that pack knows and has no reader for.
std::optional<std::string> closed_container(std::string_view data);

bool is_tar(std::string_view data);
bool is_deb(std::string_view data);
bool is_zip(std::string_view data);

}  // namespace pack::inline formats
