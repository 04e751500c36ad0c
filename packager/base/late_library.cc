#include "base/late_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace pack {

LateLibrary::LateLibrary(const char* soname) : handle_(dlopen(soname, RTLD_LAZY)) {
  if (handle_ == nullptr) fail("{}\n  install the package that has {}", dlerror(), soname);
}

LateLibrary::Symbol LateLibrary::operator[](const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{}\n  install a newer version of that library", dlerror());
  return {address};
}

}  // namespace pack
