#include "formats/kernel/module_linking.h"

#include <gelf.h>

namespace pack::inline formats {
namespace {

std::string_view data_of(const ElfFile& file, std::string_view name) {
  const ElfSection* section = file.section(name);
  return section != nullptr ? section->data : "";
}

// The kernel leaves a weak symbol empty, and makes the last itself.
void add_undefined(const ElfFile& module, VersionedSymbols& imports) {
  const auto table = std::ranges::find(module.sections(), uint32_t{SHT_SYMTAB}, &ElfSection::type);
  if (table == module.sections().end()) return;
  const std::string_view names = data_of(module, ".strtab");
  for (size_t at = 0; at < table->data.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = load_le<Elf64_Sym>(table->data, at);
    if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL) continue;
    const std::string name = c_string(names, symbol.st_name);
    if (!name.empty() && name != "_GLOBAL_OFFSET_TABLE_") imports.try_emplace(name);
  }
}

void add_versions(const ElfFile& module, VersionedSymbols& imports) {
  constexpr size_t kEntrySize = 64;
  const auto add = [&](const std::string& name, uint32_t checksum) {
    if (imports.contains(name) || name == "module_layout") imports[name] = checksum;
  };
  const std::string_view table = data_of(module, "__versions");
  for (size_t at = 0; at + kEntrySize <= table.size(); at += kEntrySize) {
    add(c_string(table.substr(at + 8, kEntrySize - 8)), load_le<uint32_t>(table, at));
  }
  // Linux 6.14 has these for long names.
  const std::string_view checksums = data_of(module, "__version_ext_crcs");
  const std::vector<std::string_view> names = split(data_of(module, "__version_ext_names"), '\0');
  for (size_t i = 0; i < std::min(names.size(), checksums.size() / 4); ++i) {
    add(std::string(names[i]), load_le<uint32_t>(checksums, 4 * i));
  }
}

void add_exports(const ElfFile& module, VersionedSymbols& exports) {
  constexpr std::string_view kExport = "__ksymtab_";
  constexpr std::string_view kChecksum = "__crc_";
  std::map<std::string_view, uint32_t> checksums;
  module.for_each_symbol([&](const ElfSymbol& symbol) {
    const ElfSection& home = module.sections()[symbol.section];
    if (symbol.name.starts_with(kExport))
      exports.try_emplace(std::string(symbol.name.substr(kExport.size())));
    if (symbol.name.starts_with(kChecksum) && home.name.starts_with("__kcrctab")) {
      checksums[symbol.name.substr(kChecksum.size())] =
          load_le<uint32_t>(home.data, symbol.address);
    }
  });
  // Stripping may have taken those symbols, but not the names themselves.
  for (const std::string_view name : split(data_of(module, "__ksymtab_strings"), '\0')) {
    if (!name.empty()) exports.try_emplace(std::string(name));
  }
  for (const auto& [name, checksum] : checksums) exports[std::string(name)] = checksum;
}

}  // namespace

ModuleLinkage ModuleLinkage::of(const ElfFile& module) {
  ModuleLinkage linkage;
  if (!module.arch()) return linkage;
  add_undefined(module, linkage.imports);
  add_versions(module, linkage.imports);
  add_exports(module, linkage.exports);
  return linkage;
}

// From Linux 5.4 on, an entry is three offsets from itself: of the symbol, its name and its
// namespace.
VersionedSymbols kernel_exports(const KernelImage& image) {
  constexpr size_t kEntrySize = 12;
  const std::optional<ElfFile> kernel = ElfFile::open(image.contents);
  const ElfSection* names = kernel ? kernel->section("__ksymtab_strings") : nullptr;
  VersionedSymbols exports;
  for (const char* licence : {"", "_gpl"}) {
    const ElfSection* table =
        names != nullptr ? kernel->section(std::string("__ksymtab") + licence) : nullptr;
    if (table == nullptr) continue;
    const std::string_view checksums = data_of(*kernel, std::string("__kcrctab") + licence);
    for (size_t at = 0; at < table->data.size(); at += kEntrySize) {
      const uint64_t name =
          table->address + at + 4 + static_cast<uint64_t>(load_le<int32_t>(table->data, at + 4));
      if (name - names->address >= names->data.size()) return {};
      const bool has_checksums = checksums.size() * 3 == table->data.size();
      exports[c_string(names->data, name - names->address)] =
          has_checksums ? std::optional(load_le<uint32_t>(checksums, at / 3)) : std::nullopt;
    }
  }
  return exports;
}

std::optional<std::string> kernel_features(const KernelImage& image) {
  const std::string start = '\0' + image.release + " ";
  const std::string_view contents = image.contents.view();
  for (size_t at = find_bytes(contents, start);
       at != std::string_view::npos && !image.release.empty();
       at = find_bytes(contents, start, at + 1)) {
    const std::string features(trim(c_string(contents, at + start.size())));
    const Strings first = words(features);
    if (!first.empty() &&
        has({"SMP", "preempt", "preempt_rt", "mod_unload", "modversions", "aarch64", "riscv"},
            first[0]))
      return features;
  }
  return std::nullopt;
}

}  // namespace pack::inline formats
