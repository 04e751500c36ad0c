#include "formats/elf/go_table.h"

#include <algorithm>

namespace pack::inline formats {
namespace {

enum Magic : uint32_t { kGo116 = 0xfffffffa, kGo118 = 0xfffffff0, kGo120 = 0xfffffff1 };
enum Flag : uint8_t { kTopFrame = 1, kWritesStackPointer = 2 };

bool starts_table(std::string_view data) {
  const auto magic = load_le<uint32_t>(data, 0);
  return (magic == kGo116 || magic == kGo118 || magic == kGo120) &&
         load_le<uint16_t>(data, 4) == 0 && load_le<uint8_t>(data, 7) == 8;
}

// In a position-independent program that a C linker made, it has no section of its own.
std::optional<uint64_t> table_address(const ElfFile& file) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (const ElfSection* section = file.section(name)) return section->address;
  }
  const ElfSection* shared = file.section(".data.rel.ro");
  if (shared == nullptr || file.section(".go.buildinfo") == nullptr) return std::nullopt;
  for (uint64_t at = align_up(shared->address, 8) - shared->address; at < shared->data.size();
       at += 8) {
    if (starts_table(shared->data.substr(at))) return shared->address + at;
  }
  return std::nullopt;
}

// Some linkers leave it to the loader to fill it in.
uint64_t pointer_at(const ElfFile& file, uint64_t address) {
  if (const auto stored = load_le<uint64_t>(file.at_address(address), 0)) return stored;
  for (const char* name : {".rela.dyn", ".rela"}) {
    for (const ElfRelocation& relocation : file.relocations(name)) {
      if (relocation.offset == address) return static_cast<uint64_t>(relocation.addend);
    }
  }
  return 0;
}

// From Go 1.26 only the runtime's `moduledata` says, which then has a section of its own.
uint64_t start_of_go_code(const ElfFile& file, uint64_t table) {
  constexpr uint64_t kInHeader = 24;
  constexpr uint64_t kInModuleData = 176;
  const ElfSection* module = file.section(".go.module");
  return pointer_at(file, module != nullptr ? module->address + kInModuleData : table + kInHeader);
}

std::optional<uint64_t> take_varint(std::string_view& data) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 35 && !data.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(data[0]);
    data.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace

GoTable::GoTable(const ElfFile& file) {
  const std::optional<uint64_t> address = file.arch() ? table_address(file) : std::nullopt;
  const std::string_view table = address ? file.at_address(*address) : "";
  if (!address || !starts_table(table)) return;
  const auto magic = load_le<uint32_t>(table, 0);
  instruction_unit_ = load_le<uint8_t>(table, 6);

  // Go 1.16 has whole addresses where later ones have offsets from the start of the code.
  const bool is_wide = magic == kGo116;
  const uint64_t width = is_wide ? 8 : 4;
  const uint64_t base = is_wide ? 0 : start_of_go_code(file, *address);
  const auto part = [&](uint64_t number) {
    return part_of(table, load_le<uint64_t>(table, (is_wide ? 24 : 32) + 8 * number));
  };
  const std::string_view names = part(0);
  const std::string_view values = part(3);
  const std::string_view list = part(4);
  const auto listed = [&](uint64_t number) -> uint64_t {
    return is_wide ? load_le<uint64_t>(list, 8 * number) : load_le<uint32_t>(list, 4 * number);
  };
  const auto count = load_le<uint64_t>(table, 8);
  if ((base == 0 && !is_wide) || count > list.size() / (2 * width)) return;

  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t start = base + listed(2 * i);
    const uint64_t end = base + listed(2 * i + 2);
    if (end < start || file.at_address(start).empty()) {
      functions_.clear();
      return;
    }
    const std::string_view fields = part_of(part_of(list, listed(2 * i + 1)), width);
    const std::string_view name = part_of(names, load_le<uint32_t>(fields, 0));
    const auto sizes = load_le<uint32_t>(fields, 12);
    const auto flags = load_le<uint8_t>(fields, magic == kGo120 ? 37 : 33);
    functions_.push_back({start, end, name.substr(0, name.find('\0')), (flags & kTopFrame) != 0,
                          (flags & kWritesStackPointer) != 0,
                          sizes != 0 ? part_of(values, sizes) : ""});
  }
}

const GoFunction* GoTable::find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {}, &GoFunction::start);
  const bool is_inside = after != functions_.begin() && address < std::prev(after)->end;
  return is_inside ? &*std::prev(after) : nullptr;
}

// Pairs of a change to the size, in zigzag form, and the length of code for which it then holds.
std::optional<uint64_t> GoTable::frame_size(const GoFunction& function, uint64_t address) const {
  std::string_view pairs = function.frame_sizes;
  int64_t size = -1;
  for (uint64_t reached = function.start; reached <= address;) {
    const std::optional<uint64_t> change = take_varint(pairs);
    const std::optional<uint64_t> length = take_varint(pairs);
    if (!change || !length || (*change == 0 && reached != function.start)) return std::nullopt;
    const auto half = static_cast<int64_t>(*change >> 1);
    size += (*change & 1) != 0 ? ~half : half;
    reached += *length * instruction_unit_;
  }
  return size >= 0 ? std::optional<uint64_t>(size) : std::nullopt;
}

}  // namespace pack::inline formats
