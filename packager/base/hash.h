#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace pack {

std::string to_hex(std::string_view bytes);

// In lower-case hexadecimal.
std::string sha256(const Bytes& data);
std::string sha256(std::string_view data);

// The CRC of gzip and of .gnu_debuglink.
uint32_t crc32(const Bytes& data);

}  // namespace pack
