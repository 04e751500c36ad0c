#include "symbols/lookup/demangle.h"

// libiberty would declare basename again, in a way that C++ refuses.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <cstdlib>
#include <memory>

namespace pack::symbols {

std::string demangle(std::string_view symbol, bool with_parameters) {
  if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return std::string(symbol);
  const std::string unversioned(symbol.substr(0, symbol.find('@')));
  const std::unique_ptr<char, void (*)(void*)> name(
      cplus_demangle(unversioned.c_str(), DMGL_AUTO | (with_parameters ? DMGL_PARAMS : 0)),
      std::free);
  return name ? name.get() : std::string(symbol);
}

}  // namespace pack::symbols
