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

// The SHA-256 of each distinct run of bytes, computed once. If there is more than one core, a
// thread works on what has been added while the caller goes on.
class Hashes {
 public:
  Hashes();
  ~Hashes();

  void add(const Bytes& data);
  void add_known(const Bytes& data, std::string hash);
  // Finishes what was added, on all cores. Then any thread may call `of`, until the next `add`.
  void compute();
  const std::string& of(const Bytes& data) const {
    return hashes_.at({data.data(), data.size()}).hash;
  }
  // Like `of`, but empty for what was not added.
  std::string_view find(const Bytes& data) const;

 private:
  struct Item {
    Bytes data;
    std::string hash;
  };
  class Queue;

  std::map<std::pair<const char*, size_t>, Item> hashes_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace pack
