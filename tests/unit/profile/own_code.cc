#include "own_code.h"

#include <pthread.h>
#include <ucontext.h>

#include <algorithm>

namespace pack::profile {

// A stack has parts that the address sanitizer lets nobody read.
[[gnu::noinline, gnu::no_sanitize_address]] void own_leaf([[maybe_unused]] Snapshot& snapshot) {
#ifdef __x86_64__
  ucontext_t context;
  getcontext(&context);
  snapshot.frame_pointer = static_cast<uint64_t>(context.uc_mcontext.gregs[REG_RBP]);
  snapshot.stack_pointer = static_cast<uint64_t>(context.uc_mcontext.gregs[REG_RSP]);
  snapshot.address = static_cast<uint64_t>(context.uc_mcontext.gregs[REG_RIP]);

  pthread_attr_t attributes;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  const size_t start = snapshot.stack_pointer - reinterpret_cast<uint64_t>(lowest);
  for (size_t at = start; at < std::min(size, start + 32768); ++at) {
    snapshot.stack.push_back(static_cast<const volatile char*>(lowest)[at]);
  }
#endif
}

// Being static, it has no mangled name in gcc's DWARF.
[[gnu::always_inline]] static inline void own_inlined(Snapshot& snapshot, unsigned line) {
  snapshot.outer_line = line;
  own_leaf(snapshot);
  snapshot.inlined_line = __LINE__ - 1;
}

void own_outer(Snapshot& first, Snapshot& second) {
  own_inlined(first, __LINE__);
  own_inlined(second, __LINE__);
}

}  // namespace pack::profile
