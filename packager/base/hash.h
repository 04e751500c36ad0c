#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"

struct evp_md_ctx_st;

namespace pack::inline base {

std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view digits);
inline bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// The SHA-256 of bytes that come a part at a time.
class Sha256 {
 public:
  Sha256();
  void add(std::string_view data);
  // In lower-case hexadecimal.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Asking again, of the same bytes or a copy, costs nothing.
std::string sha256(const Bytes& data);
std::string sha256(std::string_view data);

// Only to compare with what dpkg has recorded.
std::string md5(const Bytes& data);

// The CRC of gzip and of .gnu_debuglink.
uint32_t crc32(const Bytes& data);

}  // namespace pack::inline base
