#include "symbols/find/mini_debug_info.h"

#include "base/log.h"
#include "formats/archive/decoder.h"
#include "symbols/bundle/item.h"

namespace pack::symbols {
namespace {

struct MiniDebugInfo {
  Bytes unpacked{};
};

bool has_names_for(const ElfFile& file, const ElfFile& inner) {
  const ElfSection* text = file.section(".text");
  const ElfSection* twin = inner.section(".text");
  return !inner.is_truncated() && inner.has_symbol_table() &&
         (inner.build_id().empty() || inner.build_id() == file.build_id()) && text != nullptr &&
         twin != nullptr && text->address == twin->address && text->size == twin->size;
}

MiniDebugInfo unpack_mini_debug_info(const ElfFile& file, std::string_view packed) {
  std::string why = "it has no names, or is of another build";
  try {
    const std::optional<ElfFile> inner =
        ElfFile::open(decompress(Codec::xz, Bytes::borrow(packed)));
    if (inner && has_names_for(file, *inner)) return {inner->data()};
  } catch (const DecodeError&) {
    why = "it is damaged";
  }
  warn("file-not-used", "the MiniDebugInfo of {} is not used: {}", bundle_key(file), why);
  return {};
}

}  // namespace

std::optional<ElfFile> mini_debug_info(const ElfFile& file) {
  const ElfSection* packed = file.section(".gnu_debugdata");
  if (packed == nullptr || packed->data.empty()) return std::nullopt;
  const auto unpack = [&] { return unpack_mini_debug_info(file, packed->data); };
  return ElfFile::open(file.data().fact<MiniDebugInfo>(unpack)->unpacked);
}

}  // namespace pack::symbols
