#include "base/hash.h"

#include <fmt/ranges.h>
#include <libdeflate.h>
#include <openssl/evp.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline base {

std::string to_hex(std::string_view bytes) {
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return fmt::format("{:02x}", fmt::join(first, first + bytes.size(), ""));
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    bytes += static_cast<char>(parse_number(digits.substr(at, 2), 16).value_or('?'));
  }
  return bytes;
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    fail("missing-library", "libcrypto offers no SHA-256");
  }
}

void Sha256::add(std::string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

std::string Sha256::finish() {
  std::array<char, 32> digest{};
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return to_hex({digest.data(), digest.size()});
}

std::string sha256(const Bytes& data) {
  struct Digest {
    std::string hex;
  };
  const auto work_out = [&] {
    Sha256 hash;
    data.stream([&](std::string_view piece) { hash.add(piece); });
    return Digest{hash.finish()};
  };
  return data.fact<Digest>(work_out)->hex;
}

std::string sha256(std::string_view data) {
  return sha256(Bytes::borrow(data));
}

std::string md5(const Bytes& data) {
  std::array<char, 16> digest{};
  EVP_Digest(data.data(), data.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
             EVP_md5(), nullptr);
  return to_hex({digest.data(), digest.size()});
}

uint32_t crc32(const Bytes& data) {
  uint32_t crc = 0;
  data.stream(
      [&](std::string_view piece) { crc = libdeflate_crc32(crc, piece.data(), piece.size()); });
  return crc;
}

}  // namespace pack::inline base
