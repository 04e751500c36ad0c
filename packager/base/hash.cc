#include "base/hash.h"

#include <libdeflate.h>

#include "base/hashes.h"

namespace pack {

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    hex += kDigits[byte >> 4];
    hex += kDigits[byte & 15];
  }
  return hex;
}

std::string sha256(const Bytes& data) {
  Sha256 hash;
  data.stream([&](std::string_view piece) { hash.add(piece); });
  return hash.finish();
}

std::string sha256(std::string_view data) {
  return sha256(Bytes::borrow(data));
}

uint32_t crc32(const Bytes& data) {
  uint32_t crc = 0;
  data.stream(
      [&](std::string_view piece) { crc = libdeflate_crc32(crc, piece.data(), piece.size()); });
  return crc;
}

}  // namespace pack
