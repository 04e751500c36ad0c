#include "base/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "base/error.h"

namespace pack::inline base {
namespace {

constexpr size_t kStreamPiece = 4 * kMiB;

// Records are never freed, so that a signal handler can walk the list without a lock.
struct MappingRecord {
  std::atomic<const char*> begin;
  size_t size;
  std::string name;
  const MappingRecord* next;
};
std::atomic<const MappingRecord*> mapping_records{nullptr};
std::atomic<size_t> mapping_count{0};

}  // namespace

struct Bytes::Content {
  explicit Content(Shared buffer_or_mapping) : storage(std::move(buffer_or_mapping)) {}

  Shared storage;
  std::mutex mutex;
  std::map<std::type_index, Shared> facts;
};

Bytes::Bytes(std::string buffer) {
  auto owner = std::make_shared<const std::string>(std::move(buffer));
  view_ = *owner;
  content_ = std::make_shared<Content>(std::move(owner));
}

Bytes Bytes::borrow(std::string_view data) {
  Bytes bytes;
  bytes.view_ = data;
  return bytes;
}

Bytes Bytes::map(int fd, size_t size, const std::string& name) {
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) fail_errno("map", name);

  auto* record = new MappingRecord{static_cast<char*>(address), size, name, mapping_records};
  while (!mapping_records.compare_exchange_weak(record->next, record)) {
  }
  ++mapping_count;
  Bytes bytes;
  bytes.content_ = std::make_shared<Content>(std::shared_ptr<void>(address, [record](void* begin) {
    record->begin = nullptr;
    --mapping_count;
    munmap(begin, record->size);
  }));
  bytes.view_ = {static_cast<const char*>(address), size};
  bytes.mapped_ = true;
  return bytes;
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  Bytes part = *this;
  part.view_ = view_.substr(std::min(offset, view_.size()), size);
  if (content_ && part.size() != view_.size()) {
    part.content_ = std::make_shared<Content>(content_->storage);
  }
  return part;
}

Bytes::Shared Bytes::fact_of_type(std::type_index type,
                                  const std::function<Shared()>& work_out) const {
  if (!content_) return work_out();
  std::unique_lock lock(content_->mutex);
  if (content_->facts.contains(type)) return content_->facts[type];
  // One fact may need another.
  lock.unlock();
  Shared fact = work_out();
  lock.lock();
  return content_->facts.try_emplace(type, std::move(fact)).first->second;
}

void Bytes::stream(const Sink& visit) const {
  for (size_t offset = 0; offset < size(); offset += kStreamPiece) {
    const Bytes piece = slice(offset, kStreamPiece);
    visit(piece.view());
    if (size() > kStreamPiece) piece.release();
  }
}

void Bytes::release() const {
  if (!mapped_ || empty()) return;
  static const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t into_page = reinterpret_cast<uintptr_t>(data()) % page_size;
  madvise(const_cast<char*>(data()) - into_page, size() + into_page, MADV_DONTNEED);
}

bool operator==(const Bytes& a, const Bytes& b) {
  if (a.size() != b.size()) return false;
  if (a.data() == b.data()) return true;
  bool equal = true;
  for (size_t offset = 0; equal && offset < a.size(); offset += kStreamPiece) {
    const Bytes left = a.slice(offset, kStreamPiece);
    const Bytes right = b.slice(offset, kStreamPiece);
    equal = left.view() == right.view();
    if (a.size() > kStreamPiece) {
      left.release();
      right.release();
    }
  }
  return equal;
}

size_t live_mappings() {
  return mapping_count;
}

const char* mapped_file_at(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  for (const MappingRecord* record = mapping_records; record != nullptr; record = record->next) {
    const char* begin = record->begin;
    if (begin != nullptr && byte >= begin && byte < begin + record->size) {
      return record->name.c_str();
    }
  }
  return nullptr;
}

std::string c_string(std::string_view data, uint64_t offset) {
  const std::string_view rest = part_of(data, offset, 64 * kKiB);
  return std::string(rest.substr(0, rest.find('\0')));
}

size_t find_bytes(std::string_view haystack, std::string_view needle, size_t from) {
  if (from >= haystack.size()) return std::string_view::npos;
  const void* hit =
      memmem(haystack.data() + from, haystack.size() - from, needle.data(), needle.size());
  if (hit == nullptr) return std::string_view::npos;
  return static_cast<size_t>(static_cast<const char*>(hit) - haystack.data());
}

}  // namespace pack::inline base
