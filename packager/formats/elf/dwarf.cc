#include "formats/elf/dwarf.h"

#include <elfutils/libdw.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>

#include "base/error.h"
#include "formats/elf/layout.h"
#include "formats/elf/section_table.h"

namespace pack::inline formats {
namespace {

constexpr uint32_t kZstdSection = 2;
// Beyond what deflate can reach, and what zstd reaches on real DWARF.
constexpr uint64_t kHighestRatio = 2000;

Bytes unpack(const std::string& name, uint32_t codec, uint64_t size, std::string_view packed) {
  std::string plain(size / kHighestRatio <= packed.size() ? size : 0, '\0');
  bool whole = false;
  if (codec == kZstdSection) {
    whole = ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == size;
  } else if (codec == ELFCOMPRESS_ZLIB && plain.size() == size) {
    const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    whole = libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(), plain.data(),
                                       plain.size(), nullptr) == LIBDEFLATE_SUCCESS;
  }
  if (!whole) fail("damaged-elf", "its compressed section {} is damaged", name);
  return Bytes(std::move(plain));
}

Bytes contents(const ElfFile& file, const ElfSection& section) {
  const std::string_view data = section.data;
  if (section.name.starts_with(".zdebug")) {
    const uint64_t size = __builtin_bswap64(load_le<uint64_t>(data, 4));
    return unpack(section.name, ELFCOMPRESS_ZLIB, size, part_of(data, 12));
  }
  if (!section.compressed) {
    return file.data().slice(static_cast<size_t>(data.data() - file.data().data()), data.size());
  }
  if (load_le<uint8_t>(file.data().view(), EI_CLASS) != ELFCLASS64) {
    const auto header = load_le<Elf32_Chdr>(data, 0);
    return unpack(section.name, header.ch_type, header.ch_size, part_of(data, sizeof header));
  }
  const auto header = load_le<Elf64_Chdr>(data, 0);
  return unpack(section.name, header.ch_type, header.ch_size, part_of(data, sizeof header));
}

// How many bytes take the symbol's address; nothing for a kind that works in another way.
std::optional<size_t> width_of(std::optional<Arch> arch, uint32_t type) {
  if (type == 0) return 0;
  if (arch == Arch::x86_64 && type == R_X86_64_64) return 8;
  if (arch == Arch::x86_64 && (type == R_X86_64_32 || type == R_X86_64_32S)) return 4;
  if (arch == Arch::aarch64 && type == R_AARCH64_ABS64) return 8;
  if (arch == Arch::aarch64 && type == R_AARCH64_ABS32) return 4;
  return std::nullopt;
}

Bytes relocated(const ElfFile& file, const ElfSection& section, const Bytes& data) {
  const std::vector<ElfRelocation> relocations = file.relocations(".rela" + section.name);
  if (relocations.empty()) return data;
  const std::vector<uint64_t> addresses = section_addresses(file);
  std::string fixed(data.view());
  for (const ElfRelocation& relocation : relocations) {
    const std::optional<size_t> width = width_of(file.arch(), relocation.type);
    if (!width || relocation.offset > fixed.size() || *width > fixed.size() - relocation.offset) {
      fail("damaged-elf", "pack cannot apply a relocation of type {} to its {}", relocation.type,
           section.name);
    }
    const uint64_t value = (relocation.symbol_section ? addresses[*relocation.symbol_section] : 0) +
                           relocation.symbol_value + static_cast<uint64_t>(relocation.addend);
    std::memcpy(fixed.data() + relocation.offset, &value, *width);
  }
  return Bytes(std::move(fixed));
}

}  // namespace

Strings sections_for_names(std::string_view suffix) {
  Strings names;
  for (const char* name :
       {"info", "abbrev", "str", "str_offsets", "line", "line_str", "addr", "ranges", "rnglists"}) {
    names.push_back(fmt::format(".debug_{}{}", name, suffix));
  }
  return names;
}

DwarfSections dwarf_sections(const ElfFile& file, const Strings& names) {
  DwarfSections sections;
  for (const ElfSection& section : file.sections()) {
    const std::string name = replace_all(section.name, ".zdebug", ".debug");
    if (section.data.empty() || !has(names, name)) continue;
    // With -fdebug-types-section, each type has a section of this name before the unit's own.
    const Bytes data = contents(file, section);
    sections[name] = file.is_relocatable() ? relocated(file, section, data) : data;
  }
  return sections;
}

Bytes dwarf_only_file(const ElfFile& like, const DwarfSections& sections) {
  GElf_Shdr plain{};
  plain.sh_type = SHT_PROGBITS;
  std::vector<Section> table{{"", {}}};
  for (const auto& [name, data] : sections) table.push_back({name, plain, data.view()});

  Elf64_Ehdr header{};
  like.data().view().copy(reinterpret_cast<char*>(&header), offsetof(Elf64_Ehdr, e_entry));
  header.e_type = ET_DYN;
  return file_of_sections(header, table);
}

Bytes readable_dwarf(const ElfFile& file, const Strings& names) {
  const bool is_packed = std::ranges::any_of(file.sections(), [](const ElfSection& section) {
    return section.compressed || section.name.starts_with(".zdebug");
  });
  if (!is_packed && !file.is_relocatable() && !file.debugaltlink()) return file.data();
  return dwarf_only_file(file, dwarf_sections(file, names));
}

std::shared_ptr<Dwarf> open_dwarf(const Bytes& readable) {
  const std::optional<ElfFile> file = ElfFile::open(readable);
  Dwarf* dwarf = file ? dwarf_begin_elf(file->handle(), DWARF_C_READ, nullptr) : nullptr;
  if (dwarf == nullptr) return nullptr;
  return {dwarf, [file](Dwarf* done) { dwarf_end(done); }};
}

}  // namespace pack::inline formats
