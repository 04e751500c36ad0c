#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace pack::inline formats {

// What to add to a position in a decompressed kernel to get the address that it was linked at.
// It holds for the part of the file around `position`. `functions` are the positions at which
// functions start, counted in the same way. Nothing if the kernel does not show it.
std::optional<uint64_t> link_displacement(std::string_view kernel, size_t position,
                                          std::span<const uint64_t> functions);

}  // namespace pack::inline formats
