#include "formats/perfdata/deferred_chains.h"

#include <algorithm>

namespace pack::inline formats {

void DeferredChains::add(Chain chain) {
  chain.addresses = *distinct_.emplace(chain.addresses).first;
  chains_.push_back(chain);
}

void DeferredChains::sort() {
  std::ranges::sort(chains_, {},
                    [](const Chain& chain) { return std::pair(chain.cookie, chain.time); });
}

// A cookie is a counter, which can come round again. The record usually follows its samples, but a
// sample can also fall between the record and the return to user code.
const DeferredChains::Chain* DeferredChains::find(uint64_t cookie, uint32_t tid,
                                                  uint64_t time) const {
  const Chain* found = nullptr;
  for (const Chain& chain : std::ranges::equal_range(chains_, cookie, {}, &Chain::cookie)) {
    if (chain.tid != 0 && chain.tid != tid) continue;
    found = &chain;
    if (chain.time >= time) break;
  }
  return found;
}

}  // namespace pack::inline formats
