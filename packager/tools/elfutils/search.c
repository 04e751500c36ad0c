// Debian 13's static libelf and libdw call these functions and do not have them. Each wraps one of
// the C library in a lock, which elfutils has only if it is built to be thread-safe. Its type for a
// tree starts with the root.
#define _GNU_SOURCE
#include <search.h>

#define WEAK __attribute__((weak))

typedef int Order(const void*, const void*);
typedef void Release(void*);

WEAK void* eu_tsearch(const void* key, void** root, Order* by) {
  return tsearch(key, root, by);
}
WEAK void* eu_tfind(const void* key, void** root, Order* by) {
  return tfind(key, root, by);
}
WEAK void* eu_tdelete(const void* key, void** root, Order* by) {
  return tdelete(key, root, by);
}

WEAK void eu_tdestroy(void** root, Release* release) {
  tdestroy(*root, release);
  *root = 0;
}

WEAK void eu_search_tree_init(void** root) {
  *root = 0;
}
WEAK void eu_search_tree_fini(void** root, Release* release) {
  eu_tdestroy(root, release);
}
