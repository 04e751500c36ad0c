// The RISC-V Instruction Set Manual, volume 1: RV64I and the C extension.

#include "base/bytes.h"
#include "formats/code/instruction.h"

namespace pack::inline formats {
namespace {

constexpr unsigned kStack = special_registers(Arch::riscv64).stack;
constexpr unsigned kLink = special_registers(Arch::riscv64).link;

// An immediate's bits are scattered. `places` says where each belongs, from bit `top` of the
// instruction down; -1 skips one.
uint32_t gather(uint32_t word, unsigned top, std::initializer_list<int> places) {
  uint32_t value = 0;
  for (const int place : places) {
    if (place >= 0) value |= bits_of(word, top, 1) << place;
    --top;
  }
  return value;
}

// Linking through another register reaches helpers that return at once, or leaves a stub.
Flow flow_of_jump(unsigned link, unsigned through) {
  if (link == kLink) return Flow::call;
  if (link == 0 && through == kLink) return Flow::stop;
  return link == 0 || link == 6 ? Flow::jump : Flow::stop;
}

void read_sum(unsigned to, unsigned a, unsigned b, int64_t sign, Instruction& out) {
  if (to == a) return out.does(EffectKind::add_register, to, b, sign);
  if (to == b && sign > 0) return out.does(EffectKind::add_register, to, a, 1);
  out.does(EffectKind::forget, to);
}

Instruction decode_compressed(uint32_t word, uint64_t address) {
  Instruction out{.size = 2};
  const unsigned reg = bits_of(word, 7, 5);
  const unsigned other = bits_of(word, 2, 5);
  const int64_t small = sign_extended(bits_of(word, 12, 1) << 5 | other, 6);
  // The quadrant, then the function.
  switch (bits_of(word, 0, 2) << 4 | bits_of(word, 13, 3)) {
    case 0x00:
      if (word == 0) out.flow = Flow::stop;
      out.does(EffectKind::add, 8 + other % 8, kStack, gather(word, 12, {5, 4, 9, 8, 7, 6, 2, 3}));
      break;
    case 0x10:
    case 0x11:
      out.does(EffectKind::add, reg, reg, small);
      break;
    case 0x12:
      out.does(EffectKind::set, reg, 0, small);
      break;
    case 0x13:
      if (reg != kStack) {
        out.does(EffectKind::set, reg, 0, small * 4096);
        break;
      }
      out.does(EffectKind::add, reg, reg,
               sign_extended(gather(word, 12, {9, -1, -1, -1, -1, -1, 4, 6, 8, 7, 5}), 10));
      break;
    case 0x15:
      out.goes(Flow::jump, address,
               sign_extended(gather(word, 12, {11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5}), 12));
      break;
    case 0x16:
    case 0x17:
      out.goes(Flow::branch, address,
               sign_extended(gather(word, 12, {8, 4, 3, -1, -1, -1, 7, 6, 2, 1, 5}), 9));
      break;
    case 0x23:
      out.does(EffectKind::load, reg, kStack,
               gather(word, 12, {5, -1, -1, -1, -1, -1, 4, 3, 8, 7, 6}));
      break;
    case 0x24:
      if (other == 0) {
        out.flow = reg == 0 ? Flow::stop : flow_of_jump(bits_of(word, 12, 1), reg);
      } else {
        out.does(bits_of(word, 12, 1) != 0 ? EffectKind::add_register : EffectKind::add, reg, other,
                 bits_of(word, 12, 1));
      }
      break;
    case 0x27:
      out.does(EffectKind::store, other, kStack, gather(word, 12, {5, 4, 3, 8, 7, 6}));
      break;
    default:
      break;
  }
  return out;
}

}  // namespace

Instruction decode_riscv64(std::string_view code, uint64_t address) {
  if (load_le<uint8_t>(code, 0) % 4 != 3) {
    return decode_compressed(load_le<uint16_t>(code, 0), address);
  }
  const auto word = load_le<uint32_t>(code, 0);
  Instruction out{.size = 4};
  const unsigned to = bits_of(word, 7, 5);
  const unsigned from = bits_of(word, 15, 5);
  const unsigned second = bits_of(word, 20, 5);
  const unsigned function = bits_of(word, 12, 3);
  const int64_t low = sign_extended(word >> 20, 12);
  const int64_t high = sign_extended(word & ~0xfffU, 32);
  switch (bits_of(word, 0, 7)) {
    case 0x03:
      out.does(function == 3 ? EffectKind::load : EffectKind::forget, to, from, low);
      break;
    case 0x13:
    case 0x1b:
      out.does(function != 0 ? EffectKind::forget
               : from == 0   ? EffectKind::set
                             : EffectKind::add,
               to, from, low);
      break;
    case 0x17:
      // A far call or jump is auipc and jalr, which count as one.
      if (const auto next = load_le<uint32_t>(code, 4);
          (next & 0x707f) == 0x67 && bits_of(next, 15, 5) == to) {
        out.size = 8;
        out.goes(flow_of_jump(bits_of(next, 7, 5), 0), address,
                 high + sign_extended(next >> 20, 12));
      }
      break;
    case 0x23:
      if (function == 3) out.does(EffectKind::store, second, from, (low & ~31) | to);
      break;
    case 0x33:
      if (function == 0) read_sum(to, from, second, word >> 25 == 0x20 ? -1 : 1, out);
      break;
    case 0x37:
      out.does(EffectKind::set, to, 0, high);
      break;
    case 0x63:
      out.goes(
          Flow::branch, address,
          sign_extended(
              gather(word, 31, {12, 10, 9, 8, 7, 6, 5}) | gather(word, 11, {4, 3, 2, 1, 11}), 13));
      break;
    case 0x67:
      out.flow = flow_of_jump(to, from);
      break;
    case 0x6f:
      out.goes(
          flow_of_jump(to, 0), address,
          sign_extended(
              gather(word, 31, {20, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11}) | (word & 0xff000), 21));
      break;
    default:
      break;
  }
  return out;
}

}  // namespace pack::inline formats
