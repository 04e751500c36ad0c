#include "base/hashes.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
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

class Hashes::Queue {
 public:
  void push(Item* item) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(item);
    if (!worker_.joinable() && jobs() > 1) {
      try {
        worker_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
      } catch (const std::system_error&) {
        // There is a limit on threads, so all is left to `finish`.
      }
    }
    changed_.notify_one();
  }

  void finish() {
    worker_.request_stop();
    std::unique_lock lock(mutex_);
    std::vector<Item*> rest = std::exchange(waiting_, {});
    lock.unlock();
    // A large file that came last would leave the other cores idle.
    std::ranges::sort(rest, std::greater(), [](const Item* item) { return item->data.size(); });
    parallel_for(rest.size(), [&](size_t i) { rest[i]->hash = sha256(rest[i]->data); });
    worker_ = {};
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      Item* item = waiting_.back();
      waiting_.pop_back();
      lock.unlock();
      item->hash = sha256(item->data);
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Item*> waiting_;
  std::jthread worker_;
};

Hashes::Hashes() : queue_(std::make_unique<Queue>()) {
  // If libcrypto is going to refuse, let it be on this thread.
  Sha256().finish();
}

Hashes::~Hashes() = default;

void Hashes::add(const Bytes& data) {
  const auto [item, is_new] = hashes_.try_emplace({data.data(), data.size()}, Item{data, ""});
  if (is_new) queue_->push(&item->second);
}

void Hashes::add_known(const Bytes& data, std::string hash) {
  hashes_.try_emplace({data.data(), data.size()}, Item{data, std::move(hash)});
}

std::string_view Hashes::find(const Bytes& data) const {
  const auto it = hashes_.find({data.data(), data.size()});
  return it == hashes_.end() ? std::string_view() : it->second.hash;
}

void Hashes::compute() {
  queue_->finish();
}

}  // namespace pack
