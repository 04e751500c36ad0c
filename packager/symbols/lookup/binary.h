#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "symbols/bundle/bundle.h"
#include "symbols/lookup/functions.h"
#include "symbols/lookup/source_reader.h"

namespace pack::symbols {

struct Place {
  // Empty if it has no name.
  std::string function;
  std::string file{};
  unsigned line = 0;
};
// The innermost inlined function first, the function that was called last. Never empty.
using Places = std::vector<Place>;

enum class Detail {
  symbols,
  // Also inlined functions, files and lines.
  inlined,
  // Also the parameters of C++ functions.
  source,
};

// A program, library, module or kernel, with all that a bundle holds for it. Any thread may ask.
class Binary {
 public:
  explicit Binary(const BundleItem& item);

  const BundleItem& item() const { return item_; }
  const std::vector<ElfFile>& files() const { return files_; }
  // Null if there is only a debug file.
  const ElfFile* code() const { return code_; }
  // Null unless it is a Go program.
  const GoTable* go_table() const { return go_ ? &*go_ : nullptr; }
  // It has more names than those that it exports.
  bool has_symbol_table() const;
  bool has_readable_dwarf() const { return debug_info() != nullptr; }
  const Functions& functions() const;

  // The address in the file's own terms of the code that a process has at `address`, from
  // `file_offset`, given how it first mapped the file. The offsets are those of the copy that ran.
  // A debug file has none, and patchelf changes them but keeps the build id.
  std::optional<uint64_t> address_of(uint64_t address, uint64_t file_offset, uint64_t mapped_offset,
                                     uint64_t mapped_size) const;
  // Nothing if loading this file could not have made such a mapping.
  std::optional<uint64_t> start_of_mapping(uint64_t mapped_offset, uint64_t mapped_size) const;

  // Sorted addresses are quickest.
  std::vector<Places> describe(std::span<const uint64_t> addresses, Detail detail) const;

 private:
  const DebugInfo* debug_info() const;
  std::optional<uint64_t> start_by_size(std::optional<uint64_t> offset, uint64_t size) const;

  BundleItem item_;
  std::vector<ElfFile> files_;
  const ElfFile* code_ = nullptr;
  std::optional<GoTable> go_;
  // As in memory, with bss.
  std::vector<ElfSegment> segments_;
  // libelf reads lazily, so one thread at a time may use a file.
  mutable std::mutex reading_;
  mutable std::once_flag functions_read_;
  mutable Functions functions_;
  mutable std::once_flag debug_info_read_;
  mutable std::optional<DebugInfo> debug_info_;
};

}  // namespace pack::symbols
