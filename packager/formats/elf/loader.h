#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/elf/elf_file.h"
#include "formats/image/file_system.h"

namespace pack::inline formats {

// One place that the loader searches.
struct SearchDir {
  // In the image, with $ORIGIN filled in.
  std::string path;
  // For a path that starts with $ORIGIN: whose directory that is, and what followed it.
  std::optional<ImagePath> relative_to{};
  std::string suffix{};
  // Built into the loader, not named by a program.
  bool is_default = false;
};

// A file that the loader did not find in the image.
struct MissingFile {
  // A soname, or a path if it has a slash.
  std::string name;
  ImagePath needed_by;
  const ElfFile* program = nullptr;
  std::vector<SearchDir> dirs{};
  bool is_interpreter = false;
  // It is opened with dlopen, and the program starts without it.
  bool is_optional = false;

  bool operator==(const MissingFile& other) const {
    return name == other.name && needed_by == other.needed_by;
  }
};

// Beside a library, glibc prefers its copy in a folder under this one that suits the processor.
constexpr const char* kTunedFolder = "glibc-hwcaps";

struct LoadResult {
  std::vector<MissingFile> missing;
  // Other reasons why the program will not start, as sentences.
  Strings errors;
  // The real paths of the interpreter and the libraries.
  std::set<ImagePath> loaded;
  struct OriginHit {
    std::string name;
    SearchDir dir;
    ImagePath path;
  };
  std::vector<OriginHit> found_by_origin;
  // A library was found only through the program's own $ORIGIN, which is read from /proc.
  bool needs_proc = false;
};

// Follows the rules of glibc's and musl's loaders inside an image, without running anything.
// The build and the checks share it: the build differs only in supplying what is missing.
class Loader {
 public:
  // May add the file to the image, and then returns true.
  using Supplier = std::function<bool(const MissingFile&)>;

  explicit Loader(const FileSystem& image, Supplier supplier = {});

  // `path` is the real path of a program, or of a library that something may dlopen. The result
  // covers every processor that would get other libraries.
  LoadResult load(const ImagePath& path);
  // The ELF file at a real path, or nullptr.
  const ElfFile* elf_at(const ImagePath& path);

 private:
  class Process;

  const FileSystem& image_;
  Supplier supplier_;
  std::multimap<std::string, std::string> ld_cache_;
  std::map<ImagePath, std::optional<ElfFile>> files_;
  // For a library: others that were seen to define all that it needs.
  std::map<const ElfFile*, std::set<const ElfFile*>> providers_;
};

}  // namespace pack::inline formats
