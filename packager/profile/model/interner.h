#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace pack::profile {

// Of a string, or of a vector of numbers.
size_t hash_of_items(const auto& items) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(*items.data())});
}

// Fills a table with distinct values, so that an index can stand for each.
template <typename Value>
class Interner {
 public:
  explicit Interner(std::vector<Value>& table) : table_(table) {}

  uint32_t index_of(const Value& value) { return index_of(value, hash_of_items(value)); }
  uint32_t index_of(const Value& value, size_t hash) {
    // A value whose hash is taken by another tries one far from it.
    for (;; hash += 0x9e3779b97f4a7c15) {
      const auto [at, is_new] = indexes_.try_emplace(hash, static_cast<uint32_t>(table_.size()));
      if (is_new) table_.push_back(value);
      if (is_new || table_[at->second] == value) return at->second;
    }
  }

 private:
  std::vector<Value>& table_;
  std::unordered_map<size_t, uint32_t> indexes_;
};

}  // namespace pack::profile
