#pragma once

#include <map>
#include <memory>

#include "assemble/passes/resolve.h"
#include "fetch/sysroot.h"
#include "formats/kernel/module_tree.h"

namespace pack::assemble {

using fetch::FoundFile;

// What the passes need to remember about a file beyond its entry.
struct Provenance {
  FoundFile found;
  std::optional<Source> debug{};
  // Where its libraries come from. Null for a file that does not bring them.
  std::shared_ptr<fetch::Sysroot> libraries{};
  bool is_tool = false;
  bool trusts_sibling = false;
  // It reads its own symbol table, whatever `symbols.guest` says.
  bool keeps_names = false;
};

// An image in the making.
struct Draft : Resolved {
  Draft(const Manifest& resolved_manifest, fetch::Sources& all_sources);

  // Lays `file.found.entry` into the tree, and remembers the rest.
  void add_file(const ImagePath& path, Provenance file);
  // Lays an entry that pack itself makes. If it takes the place of an original, that is remembered.
  void put(const ImagePath& path, const Entry& entry);
  // Whether that path of the finished image is taken.
  bool has_original(std::string_view path) const;
  // Null for a file that came with a whole tree or layer.
  const Provenance* provenance_of(const Entry& entry) const;

  // Whether the path of the manifest's init leads to a file in `other`.
  bool finds_init_in(const Tree& other) const {
    return other.read(manifest.init_path()).has_value();
  }

  const Manifest& manifest;
  fetch::Sources& sources;
  std::shared_ptr<fetch::Sysroot> sysroot;
  // The manifest's, and those that a rootfs list names.
  std::map<std::string, ToolSpec> tools = manifest.tools;
  // The packages that are laid in whole, with the lines that did so.
  std::vector<std::pair<Origin, Package>> laid_packages;
  // For `pack inject`.
  Original* original = nullptr;
  std::map<ImagePath, Entry> displaced;

 private:
  // By the identity of the entry.
  std::map<uint64_t, Provenance> provenance_;
};

// For an entry that no line names.
inline Entry with_reason(Entry entry, std::string reason) {
  entry.reason = std::move(reason);
  return entry;
}

void add_contents(Draft& draft);
// Kinds of contents, which `add_contents` hands on.
void add_tree(Draft& draft, const Content& content);
void add_layer(Draft& draft, const Content& content);
void add_rootfs_list(Draft& draft, const Content& content);
// perf is among them; with --with-perf-tools this ends in a working perf or in an error.
void add_tools(Draft& draft);
void warn_if_taken(const Draft& draft, const ImagePath& path, const Origin& tool);
void add_perf(Draft& draft, const ToolSpec& spec);
// Brings the interpreter and libraries of each `program:` and tool. What the image has stays.
void follow_libraries(Draft& draft);
void add_modules(Draft& draft);
void add_firmware(Draft& draft, const Module& module, const std::string& release);
// Makes the image's programs what `symbols.guest` asks for, and keeps them whole for the host.
void split_symbols(Draft& draft);
void add_kernel_symbols(Draft& draft);
void write_index(Draft& draft);
void find_packages(Draft& draft);

// The finished image wins over the contents.
void put_original_underneath(Draft& draft);
// The one that was named, or else the image's own.
void find_kernel_of_original(Draft& draft);
// For the programs whose debug files are neither in the image nor in what is `searched`.
std::vector<Root> debug_packages_of_original(Draft& draft, const std::vector<Root>& searched);
// An addition that is no different from what it displaced is none.
void settle_additions(Draft& draft);

}  // namespace pack::assemble
