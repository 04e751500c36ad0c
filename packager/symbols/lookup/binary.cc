#include "symbols/lookup/binary.h"

#include <gelf.h>

#include <unordered_map>

#include "base/error.h"
#include "base/log.h"
#include "symbols/find/mini_debug_info.h"
#include "symbols/lookup/demangle.h"

namespace pack::symbols {
namespace {

std::vector<ElfSegment> segments_in_memory(const ElfFile& file) {
  std::vector<ElfSegment> segments;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(file.handle(), i, &header) != nullptr; ++i) {
    if (header.p_type != PT_LOAD) continue;
    segments.push_back(
        {header.p_vaddr, header.p_offset, header.p_memsz, (header.p_flags & PF_X) != 0});
  }
  return segments;
}

}  // namespace

Binary::Binary(const BundleItem& item) : item_(item), files_(item.files()) {
  std::ranges::reverse(files_);
  if (files_.empty()) return;
  if (!has_symbol_table()) {
    if (const auto mini = mini_debug_info(files_.back())) files_.insert(files_.begin(), *mini);
  }
  if (!files_.back().segments().empty()) code_ = &files_.back();
  if (code_ != nullptr && go_.emplace(*code_).functions().empty()) go_.reset();
  segments_ = segments_in_memory(files_.back());
}

bool Binary::has_symbol_table() const {
  return go_ || std::ranges::any_of(files_, &ElfFile::has_symbol_table);
}

const Functions& Binary::functions() const {
  std::call_once(functions_read_, [&] {
    const std::scoped_lock lock(reading_);
    functions_ = functions_of(files_, code_, go_table());
  });
  return functions_;
}

// A loader maps each segment, and before that often the whole file with the first one's rights.
std::optional<uint64_t> Binary::start_by_size(std::optional<uint64_t> offset, uint64_t size) const {
  for (const uint64_t page : {4 * kKiB, 16 * kKiB, 64 * kKiB}) {
    for (const ElfSegment& segment : segments_) {
      const uint64_t start = segment.address / page * page;
      const auto size_to = [&](const ElfSegment& last) {
        return align_up(last.address + last.size, page) - start;
      };
      const bool fits = size == size_to(segment) ||
                        (&segment == segments_.data() && size == size_to(segments_.back()));
      if (segment.executable && fits && (!offset || offset == segment.offset / page * page)) {
        return start;
      }
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> Binary::start_of_mapping(uint64_t mapped_offset,
                                                 uint64_t mapped_size) const {
  return start_by_size(code_ != nullptr ? std::optional(mapped_offset) : std::nullopt, mapped_size);
}

std::optional<uint64_t> Binary::address_of(uint64_t address, uint64_t file_offset,
                                           uint64_t mapped_offset, uint64_t mapped_size) const {
  const auto holds_it = [&](const ElfSegment& segment) {
    return segment.executable && address - segment.address < segment.size;
  };
  if (!files_.empty() && files_.back().has_fixed_addresses() &&
      std::ranges::any_of(segments_, holds_it)) {
    return address;
  }
  const bool has_its_offsets = code_ != nullptr && start_of_mapping(mapped_offset, mapped_size);
  if (!has_its_offsets && std::ranges::count(segments_, true, &ElfSegment::executable) == 1) {
    if (const std::optional<uint64_t> start = start_by_size(std::nullopt, mapped_size)) {
      return *start + file_offset - mapped_offset;
    }
  }
  if (code_ == nullptr) return std::nullopt;
  // lld gives each segment its own distance between offsets and addresses.
  for (const ElfSegment& segment : code_->segments()) {
    if (!segment.executable || file_offset - segment.offset >= segment.size) continue;
    // A program may map a part of its code again, but then that part lies within the segment.
    const bool sticks_out =
        mapped_offset > segment.offset &&
        mapped_offset + mapped_size > align_up(segment.offset + segment.size, 4 * kKiB);
    if (has_its_offsets || !sticks_out) return segment.address + file_offset - segment.offset;
  }
  return std::nullopt;
}

const DebugInfo* Binary::debug_info() const {
  std::call_once(debug_info_read_, [&] {
    const std::scoped_lock lock(reading_);
    const auto file = std::ranges::find_if(files_, &ElfFile::has_dwarf);
    try {
      if (file != files_.end()) debug_info_.emplace(*file, item_.alternate, item_.split);
    } catch (const Error& error) {
      warn("no-lines", "{} gets no lines or inlined functions: {}", item_.name, error.what());
    }
  });
  return debug_info_ ? &*debug_info_ : nullptr;
}

std::vector<Places> Binary::describe(std::span<const uint64_t> addresses, Detail detail) const {
  const DebugInfo* info = detail != Detail::symbols ? debug_info() : nullptr;
  std::optional<SourceReader> reader;
  if (info != nullptr) reader.emplace(*info);
  std::unordered_map<const char*, std::string> demangled;
  const auto name_of = [&](std::string_view symbol) -> const std::string& {
    const auto [known, is_new] = demangled.try_emplace(symbol.data());
    if (is_new) known->second = demangle(symbol, detail == Detail::source);
    return known->second;
  };

  std::vector<Places> all;
  for (const uint64_t address : addresses) {
    Places& places = all.emplace_back();
    const Function* function = functions().find(address);
    if (reader) {
      for (SourcePlace& place : reader->places_at(address, function)) {
        places.push_back(
            {place.function ? name_of(place.function) : "", std::move(place.file), place.line});
      }
    }
    if (places.empty()) places.emplace_back();
    // Unlike DWARF, the symbol tells a function from its clones.
    if (function != nullptr) {
      places.back().function =
          name_of(function->value.symbol) + (function->value.is_stub ? "@plt" : "");
    }
  }
  return all;
}

}  // namespace pack::symbols
