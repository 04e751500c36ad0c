#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "fuzz.h"

void pack::require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    pack::fuzz(pack::Bytes::borrow({data, size}));
  } catch (const pack::Error& error) {
    pack::require(*error.what() != '\0', "an error has a message");
  }
  return 0;
}
