#include "base/hashes.h"

#include <openssl/evp.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/sha256_lanes.h"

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
    waiting_.emplace(item->data.size(), item);
    waiting_bytes_ += item->data.size();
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
    std::vector<Batch> batches;
    while (!waiting_.empty()) batches.push_back(take_batch());
    lock.unlock();
    parallel_for(batches.size(), [&](size_t i) { hash_batch(batches[i]); });
    worker_ = {};
  }

 private:
  using Batch = std::vector<Item*>;

  // The largest go first, since one that came last would leave the other cores idle. Lanes pay only
  // while most of them are busy, so each must get about as much as the first.
  Batch take_batch() {
    const uint64_t largest = waiting_.begin()->first;
    const uint64_t wanted =
        use_lanes_ && waiting_bytes_ >= kHashLanes / 2 * largest ? kHashLanes * largest : 0;
    Batch batch;
    uint64_t taken = 0;
    do {
      const auto node = waiting_.extract(waiting_.begin());
      taken += node.key();
      batch.push_back(node.mapped());
    } while (!waiting_.empty() && taken < wanted);
    waiting_bytes_ -= taken;
    return batch;
  }

  static void hash_batch(const Batch& batch) {
    if (batch.size() == 1) {
      batch[0]->hash = sha256(batch[0]->data);
      return;
    }
    std::vector<std::string_view> messages;
    messages.reserve(batch.size());
    for (const Item* item : batch) messages.push_back(item->data.view());
    std::vector<std::string> digests = sha256_in_lanes(messages);
    for (size_t i = 0; i < batch.size(); ++i) batch[i]->hash = std::move(digests[i]);
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      const Batch batch = take_batch();
      lock.unlock();
      hash_batch(batch);
      lock.lock();
    }
  }

  bool use_lanes_ = lanes_beat_libcrypto();
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::multimap<uint64_t, Item*, std::greater<>> waiting_;
  uint64_t waiting_bytes_ = 0;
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
