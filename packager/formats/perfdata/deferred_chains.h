#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace pack::inline formats {

// With `--call-graph fp,defer` the kernel reads a thread's user stack only on its way back to user
// code, and writes it in a record of its own. All the samples of that stay in the kernel have the
// record's cookie in place of the stack.
class DeferredChains {
 public:
  struct Chain {
    uint64_t cookie = 0;
    // 0 where the recording does not say.
    uint32_t tid = 0;
    uint64_t time = 0;
    std::string_view addresses;
  };

  DeferredChains() = default;
  // A copy would still point into the original.
  DeferredChains(DeferredChains&&) = default;
  DeferredChains& operator=(DeferredChains&&) = default;

  // Keeps a copy of the addresses.
  void add(Chain chain);
  // After the last `add`.
  void sort();
  // For a sample of that thread and time. Null if the record was lost, or never written.
  const Chain* find(uint64_t cookie, uint32_t tid, uint64_t time) const;

 private:
  std::vector<Chain> chains_;
  std::unordered_set<std::string> distinct_;
};

}  // namespace pack::inline formats
