#include "symbols/find/mini_debug_info.h"

#include "formats/archive/decoder.h"

namespace pack::symbols {

std::optional<ElfFile> mini_debug_info(const ElfFile& file) {
  const ElfSection* packed = file.section(".gnu_debugdata");
  if (packed == nullptr || detect_codec(packed->data) != Codec::xz) return std::nullopt;
  std::optional<ElfFile> inner;
  try {
    inner = ElfFile::open(decompress(Codec::xz, Bytes::borrow(packed->data)));
  } catch (const DecodeError&) {
    return std::nullopt;
  }
  if (!inner || inner->is_truncated() || !inner->has_symbol_table()) return std::nullopt;
  if (!inner->build_id().empty() && inner->build_id() != file.build_id()) return std::nullopt;
  const ElfSection* text = file.section(".text");
  const ElfSection* twin = inner->section(".text");
  const bool same_layout = text != nullptr && twin != nullptr && text->address == twin->address &&
                           text->size == twin->size;
  return same_layout ? inner : std::nullopt;
}

}  // namespace pack::symbols
