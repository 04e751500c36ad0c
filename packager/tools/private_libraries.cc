#include "tools/private_libraries.h"

#include <algorithm>

#include "base/process.h"
#include "formats/elf/search_paths.h"

namespace pack::tools {

std::optional<std::string> library_clash(const ImagePath& program, const LoadResult& result,
                                         Loader& loader) {
  const bool for_musl = musl_loader_of(*loader.elf_at(program)).has_value();
  for (const ImagePath& path : result.loaded) {
    const ElfFile& library = *loader.elf_at(path);
    if (for_musl ? has(library.linkage().needed, "libc.so.6")
                 : musl_loader_of(library).has_value()) {
      return fmt::format("{} is for {}", path.str(), for_musl ? "glibc" : "musl");
    }
  }
  if (!result.errors.empty()) return result.errors[0];
  for (const MissingFile& missing : result.missing) {
    if (!missing.is_optional) return missing.name + " cannot be put beside the image's libraries";
  }
  return std::nullopt;
}

bool is_part_of_glibc(const ElfFile& library) {
  return std::ranges::any_of(
      library.linkage().versions_needed,
      [](const Linkage::VersionNeed& need) { return need.version == "GLIBC_PRIVATE"; });
}

std::optional<std::string> glibc_clash(const Bytes& its_libc, const LoadResult& result,
                                       Loader& loader) {
  const std::optional<ElfFile> wanted = ElfFile::open(its_libc);
  for (const ImagePath& path : result.loaded) {
    const Linkage& loaded = loader.elf_at(path)->linkage();
    if (wanted && loaded.soname == "libc.so.6" &&
        loaded.versions_defined != wanted->linkage().versions_defined) {
      return path.str() + " is of another release of glibc";
    }
  }
  return std::nullopt;
}

Bytes bind_to_directory(const ElfFile& program, const ImagePath& directory,
                        const Strings& preloaded) {
  const TempDir scratch;
  const std::string file = scratch / "program";
  write_file(file, program.data());
  const std::string loader = ImagePath(program.linkage().interpreter).name();
  std::vector<Strings> changes{{"--set-interpreter", (directory / loader).str()},
                               {"--force-rpath", "--set-rpath", directory.str()}};
  for (const std::string& name : preloaded) changes.push_back({"--add-needed", name});
  // patchelf has had faults with several changes in one run.
  for (Strings& change : changes) {
    change.insert(change.begin(), "patchelf");
    change.push_back(file);
    run_or_fail({.argv = change, .package = "patchelf"});
  }
  return read_file(file);
}

}  // namespace pack::tools
