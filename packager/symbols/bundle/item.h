#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::symbols {

// How much is known about a file.
enum class Holds {
  nothing,
  code,   // Unwind tables and exported names.
  names,  // A symbol table.
  full,   // DWARF.
};
std::string to_string(Holds holds);
Holds holds_of(const ElfFile& file);
// False for a debug file.
bool has_code(const ElfFile& file);
bool is_kernel(const ElfFile& file);

// A file's build id, or where it has none, a hash of its code, which stripping does not change.
std::string bundle_key(const ElfFile& file);
// What pack-record notes of a file that has no build id.
uint64_t code_checksum(const ElfFile& file);
// perf keeps only the first 20 bytes of a build id.
std::string as_recorded(const std::string& id);
bool is_build_id(std::string_view key);
bool is_content_key(std::string_view key);
// Nothing unless it is a whole ELF file with this build id, or with one that perf cut to it.
std::optional<ElfFile> open_with_id(const Bytes& data, const std::string& id);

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
  // The SHA-256 of each of its files, as the bundle's list has them. It may have none.
  Strings listed_hashes{};

  // `elf` and then `debug`, if it has them.
  std::vector<ElfFile> files() const;
  // The one of `elf` and `debug` that has the symbols.
  std::optional<ElfFile> symbol_file() const { return ElfFile::open(debug.empty() ? elf : debug); }
  bool has_code() const;
  // A vmlinux without DWARF adds nothing to the list of names, unless an image held it.
  bool stores_elf() const {
    return !elf.empty() && (kind != Kind::kernel || holds == Holds::full || !paths.empty());
  }
};
std::string to_string(BundleItem::Kind kind);

struct KeyedItem {
  std::string key;
  BundleItem item;
};
// A key may come more than once.
using Items = std::vector<KeyedItem>;

// Of `elf`, `debug`, `kallsyms` and `split`.
Strings hashes_of(const BundleItem& item);
// Its `damage`, or what shows only once every byte is read. Empty if there is none.
std::string damage_of(const BundleItem& item);

// What one ELF file that is no kernel amounts to.
BundleItem item_of(const ElfFile& file, const std::string& name);

// Sets `elf`, `debug` and `holds` to the best of `files`, which all have the item's key. Of two
// that are as rich, the earlier counts.
void take_best_files(BundleItem& item, const std::vector<ElfFile>& files);

// Makes `elf` one file with the code and the symbols, unless it is a module.
void join_files(BundleItem& item);

// All that two copies know, in the form that every tool reads: code and symbols in one file, with
// no MiniDebugInfo or zstd sections in the way. Where `other` adds nothing, the bytes of `known`
// stay. Fails if the two are different programs.
BundleItem combine(const std::string& key, const BundleItem& known, const BundleItem& other);

// The item without its DWARF.
BundleItem names_only(BundleItem item);

}  // namespace pack::symbols
