// The Arm Architecture Reference Manual for A-profile, chapter C4.

#include "base/bytes.h"
#include "formats/code/instruction.h"

namespace pack::inline formats {
namespace {

constexpr unsigned kStack = special_registers(Arch::aarch64).stack;

void read_flow(uint32_t word, uint64_t address, Instruction& out) {
  const auto distance = [&](unsigned low, unsigned count) {
    return 4 * sign_extended(bits_of(word, low, count), count);
  };
  if ((word & 0x7c000000) == 0x14000000) {
    out.goes(word >> 31 != 0 ? Flow::call : Flow::jump, address, distance(0, 26));
  } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
    out.goes(Flow::branch, address, distance(5, 19));
  } else if ((word & 0x7e000000) == 0x36000000) {
    out.goes(Flow::branch, address, distance(5, 14));
  } else if ((word & 0xfe1f0000) == 0xd61f0000) {
    // With or without pointer authentication.
    const uint32_t kind = bits_of(word, 21, 3);
    out.flow = kind == 0 ? Flow::jump : kind == 1 ? Flow::call : Flow::stop;
  } else if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) {
    out.flow = Flow::stop;
  }
}

void read_sums(uint32_t word, Instruction& out) {
  const unsigned to = bits_of(word, 0, 5);
  const unsigned from = bits_of(word, 5, 5);
  const int64_t sign = bits_of(word, 30, 1) != 0 ? -1 : 1;
  if ((word & 0xbf800000) == 0x91000000) {
    out.does(EffectKind::add, to, from,
             sign * (bits_of(word, 10, 12) << 12 * bits_of(word, 22, 1)));
  } else if ((word & 0xbfe0fc00) == 0x8b206000 && to == from) {
    out.does(EffectKind::add_register, to, bits_of(word, 16, 5), sign);
  } else if ((word & 0xdf800000) == 0xd2800000 && to != kStack) {
    // movz, and the movk that fills in the next half.
    const auto part =
        static_cast<int64_t>(uint64_t{bits_of(word, 5, 16)} << 16 * bits_of(word, 21, 2));
    out.does(bits_of(word, 29, 1) != 0 ? EffectKind::add : EffectKind::set, to, to, part);
  } else if (to == kStack && ((word & 0xbfe00000) == 0x8b200000 || (word >> 23) == 0x124 ||
                              (word & 0xffe0f800) == 0x04205000)) {
    // Another sum, an alignment, or room for scalable vectors.
    out.does(EffectKind::forget, kStack);
  }
}

void read_loads_and_stores(uint32_t word, Instruction& out) {
  const bool is_pair = (word & 0x3a000000) == 0x28000000;
  const bool is_indexed = (word & 0x3b200000) == 0x38000000;
  if (!is_pair && !is_indexed && (word & 0x3b000000) != 0x39000000) return;
  const unsigned base = bits_of(word, 5, 5);
  const bool is_vector = bits_of(word, 26, 1) != 0;
  const uint32_t size = word >> 30;
  int64_t offset = int64_t{bits_of(word, 10, 12)} * 8;
  // 1: the base moves after the access; 3: before it.
  uint32_t mode = 0;
  if (is_pair) {
    offset = sign_extended(bits_of(word, 15, 7), 7) * (4 << (is_vector ? size : size / 2));
    mode = bits_of(word, 23, 2);
  } else if (is_indexed) {
    offset = sign_extended(bits_of(word, 12, 9), 9);
    mode = bits_of(word, 10, 2);
  }
  if (!is_vector && size == (is_pair ? 2 : 3)) {
    const EffectKind kind = bits_of(word, 22, 1) != 0 ? EffectKind::load : EffectKind::store;
    const int64_t at = mode == 1 ? 0 : offset;
    // As data, 31 is the zero register.
    const auto move = [&](unsigned reg, int64_t where) {
      if (reg != kStack) out.does(kind, reg, base, where);
    };
    move(bits_of(word, 0, 5), at);
    if (is_pair) move(bits_of(word, 10, 5), at + 8);
  }
  if (mode % 2 == 1) out.does(EffectKind::add, base, base, offset);
}

}  // namespace

Instruction decode_aarch64(std::string_view code, uint64_t address) {
  const auto word = load_le<uint32_t>(code, 0);
  Instruction instruction{.size = 4};
  read_flow(word, address, instruction);
  read_sums(word, instruction);
  read_loads_and_stores(word, instruction);
  return instruction;
}

}  // namespace pack::inline formats
