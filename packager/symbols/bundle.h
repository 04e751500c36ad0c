#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/file_list.h"
#include "elf/elf_file.h"

namespace pack {

// How much is known about a file.
enum class Holds {
  nothing,
  code,   // Unwind tables and exported names.
  names,  // A symbol table.
  full,   // DWARF.
};
std::string to_string(Holds holds);
Holds holds_of(const ElfFile& file);

// A file's build id, or where it has none, a hash of its code, which stripping does not change.
std::string bundle_key(const ElfFile& file);

struct BundleItem {
  // An `alternate` is a dwz file, which holds the DWARF that several files share.
  enum class Kind { file, kernel, vdso, alternate };

  Kind kind = Kind::file;
  // A path in the image, or the kernel's release.
  std::string name;
  Holds holds = Holds::nothing;
  // Code and symbols in one file, or whichever of them there is. Optional for a kernel.
  Bytes elf{};
  Bytes kallsyms{};
  // Set only where the symbols are in another file than `elf`.
  Bytes debug{};
  // Every path that it had in an image.
  Strings paths{};
  // Its dwz file.
  Bytes alternate{};
  // Its .dwp file, or its .dwo files.
  std::vector<Bytes> split{};
  // Of a kernel: whether it can move itself at boot, if that is known, and the key of its vDSO.
  std::optional<bool> kaslr{};
  std::string vdso{};
  // `kallsyms` has the addresses that the kernel was linked at, not those of some boot.
  bool has_link_addresses = false;
  // What is wrong with the stored copy. Files that are not this item's are left out.
  std::string damage{};
};

// The host's symbols for an image, in a directory that perf, gdb and debuginfod clients each read
// as it is. docs/symbols.md has the layout.
class Bundle {
 public:
  static constexpr unsigned kVersion = 1;

  // Reads each item by the path that perf takes to it. What is missing there stays empty.
  static Bundle open(const fs::path& directory);
  // All that its directory holds.
  FileList files() const;
  void write(const fs::path& directory) const { write_files(directory, files()); }

  // Of two items with one key, the richer stays.
  void add(const std::string& key, BundleItem item);
  const BundleItem* find(const std::string& key) const;
  const std::map<std::string, BundleItem>& items() const { return items_; }

 private:
  std::map<std::string, BundleItem> items_;
};

}  // namespace pack
