#include "formats/code/instruction.h"

#include <utility>

#include "base/bytes.h"

namespace pack::inline formats {
namespace {

// The slot that the jump at the start of `code` reads, if it has the shape that linkers give it.
std::optional<uint64_t> slot_read_by(Arch arch, std::string_view code, uint64_t address) {
  const auto first = load_le<uint32_t>(code, 0);
  const auto second = load_le<uint32_t>(code, 4);
  if (arch == Arch::x86_64) {
    const size_t prefix = code.starts_with("\xf2") ? 1 : 0;
    if (!code.substr(prefix).starts_with("\xff\x25")) return std::nullopt;
    return address + prefix + 6 + static_cast<uint64_t>(load_le<int32_t>(code, prefix + 2));
  }
  if (arch == Arch::aarch64) {
    // adrp x16; ldr x17, [x16, ...]
    if ((first & 0x9f00001f) != 0x90000010 || (second & 0xffc003ff) != 0xf9400211) return {};
    const int64_t pages = sign_extended(bits_of(first, 5, 19) << 2 | bits_of(first, 29, 2), 21);
    return (address & ~0xfffULL) + static_cast<uint64_t>(pages * 4096) +
           uint64_t{8} * bits_of(second, 10, 12);
  }
  // auipc t3; ld t3, ...(t3)
  if ((first & 0xfff) != 0xe17 || (second & 0xfffff) != 0xe3e03) return std::nullopt;
  return address + static_cast<uint64_t>(sign_extended(first & ~0xfffU, 32) +
                                         sign_extended(second >> 20, 12));
}

}  // namespace

Instruction decode(Arch arch, std::string_view code, uint64_t address) {
  const auto decoder = arch == Arch::x86_64    ? decode_x86_64
                       : arch == Arch::aarch64 ? decode_aarch64
                                               : decode_riscv64;
  Instruction instruction = decoder(code, address);
  if (instruction.size > code.size()) instruction = {.size = instruction.size, .flow = Flow::stop};
  return instruction;
}

std::optional<Instruction> call_ending(Arch arch, std::string_view before, uint64_t address) {
  // A direct call is the likeliest reading, so its size comes first.
  const auto sizes = arch == Arch::x86_64    ? std::array<size_t, 6>{5, 2, 3, 6, 4, 7}
                     : arch == Arch::aarch64 ? std::array<size_t, 6>{4}
                                             : std::array<size_t, 6>{8, 4, 2};
  for (const size_t size : sizes) {
    if (size == 0 || size > before.size()) continue;
    const Instruction last = decode(arch, before.substr(before.size() - size), address - size);
    if (last.flow == Flow::call && last.size == size) return last;
  }
  return std::nullopt;
}

std::vector<LinkageStub> linkage_stubs(Arch arch, std::string_view table, uint64_t address) {
  std::vector<LinkageStub> stubs;
  std::optional<uint64_t> slot;
  // An entry can start with a landing pad, and ends with its jump.
  size_t start = 0;
  size_t previous = 0;
  for (size_t at = 0; at < table.size();) {
    const Instruction instruction = decode(arch, table.substr(at), address + at);
    if (const auto read = slot_read_by(arch, table.substr(at), address + at)) {
      const auto before = load_le<uint32_t>(table, previous);
      const bool has_pad = previous + 4 == at && (before == 0xfa1e0ff3 || before == 0xd503245f);
      start = has_pad ? previous : at;
      slot = read;
    }
    previous = std::exchange(at, at + instruction.size);
    if (slot && instruction.flow != Flow::next) {
      stubs.push_back({address + start, address + at, *std::exchange(slot, std::nullopt)});
    }
  }
  return stubs;
}

}  // namespace pack::inline formats
