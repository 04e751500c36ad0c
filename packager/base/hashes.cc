#include "base/hashes.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"

namespace pack {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (algorithm == nullptr || EVP_DigestInit_ex(context_.get(), algorithm, nullptr) != 1) {
    fail("libcrypto offers no SHA-256");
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

void Hashes::add(const Bytes& data) {
  hashes_.try_emplace({data.data(), data.size()}, data, "");
}

void Hashes::compute() {
  std::vector<std::pair<Bytes, std::string>*> work;
  for (auto& [key, item] : hashes_) {
    if (item.second.empty()) work.push_back(&item);
  }
  // A large file that came last would leave the other cores idle.
  std::ranges::sort(work, std::greater(), [](const auto* item) { return item->first.size(); });
  parallel_for(work.size(), [&](size_t i) { work[i]->second = sha256(work[i]->first); });
}

}  // namespace pack
