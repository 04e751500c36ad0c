#include "tools/elfutils_gap.h"

#include "base/process.h"
#include "base/shipped.h"
#include "base/text.h"

namespace pack::tools {
namespace {

constexpr std::string_view kProbe = R"(void* elf_begin(int, int, void*);
int main(void) { return elf_begin(0, 0, 0) == 0; }
)";

}  // namespace

std::optional<fs::path> fill_elfutils_gap(const std::string& compiler,
                                          const std::string& link_flags, const fs::path& folder) {
  write_file(folder / "probe.c", kProbe);
  const Outcome probe =
      run_program({.argv = words(fmt::format("{} probe.c -o probe {} -lelf", compiler, link_flags)),
                   .directory = folder});
  if (!contains(probe.errors, "eu_search_tree_init")) return std::nullopt;
  write_file(folder / "search.c", find_shipped("packager/tools/elfutils/search.c").value().view());
  run_or_fail({.argv = {compiler, "-O2", "-c", "search.c"}, .directory = folder});
  return folder / "search.o";
}

}  // namespace pack::tools
