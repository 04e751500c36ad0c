#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/bytes.h"

struct evp_md_ctx_st;

namespace pack {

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

// The SHA-256 of each distinct run of bytes, computed once and on all cores.
class Hashes {
 public:
  void add(const Bytes& data);
  // Computes those that were added since the last call.
  void compute();
  const std::string& of(const Bytes& data) const {
    return hashes_.at({data.data(), data.size()}).second;
  }

 private:
  std::map<std::pair<const char*, size_t>, std::pair<Bytes, std::string>> hashes_;
};

}  // namespace pack
