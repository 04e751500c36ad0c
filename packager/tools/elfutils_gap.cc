#include "tools/elfutils_gap.h"

#include "base/process.h"
#include "base/text.h"

namespace pack::tools {
namespace {

constexpr std::string_view kProbe = R"(void* elf_begin(int, int, void*);
int main(void) { return elf_begin(0, 0, 0) == 0; }
)";

// Each wraps a function of the C library in a lock, which elfutils has only if it is built to be
// thread-safe. Its type for a tree starts with the root.
constexpr std::string_view kSearchFunctions = R"(#define _GNU_SOURCE
#include <search.h>
#define WEAK __attribute__((weak))
typedef int Order(const void*, const void*);
typedef void Release(void*);
WEAK void* eu_tsearch(const void* key, void** root, Order* by) { return tsearch(key, root, by); }
WEAK void* eu_tfind(const void* key, void** root, Order* by) { return tfind(key, root, by); }
WEAK void* eu_tdelete(const void* key, void** root, Order* by) { return tdelete(key, root, by); }
WEAK void eu_tdestroy(void** root, Release* release) { tdestroy(*root, release); *root = 0; }
WEAK void eu_search_tree_init(void** root) { *root = 0; }
WEAK void eu_search_tree_fini(void** root, Release* release) { eu_tdestroy(root, release); }
)";

}  // namespace

std::optional<fs::path> fill_elfutils_gap(const std::string& compiler,
                                          const std::string& link_flags, const fs::path& folder) {
  write_file(folder / "probe.c", kProbe);
  const Outcome probe =
      run_program({.argv = words(fmt::format("{} probe.c -o probe {} -lelf", compiler, link_flags)),
                   .directory = folder});
  if (!contains(probe.errors, "eu_search_tree_init")) return std::nullopt;
  write_file(folder / "search.c", kSearchFunctions);
  run_or_fail({.argv = {compiler, "-O2", "-c", "search.c"}, .directory = folder});
  return folder / "search.o";
}

}  // namespace pack::tools
