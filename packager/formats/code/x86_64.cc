// Intel's Software Developer's Manual, volume 2, chapter 2 and appendix A.

#include "base/bytes.h"
#include "formats/code/instruction.h"

namespace pack::inline formats {
namespace {

constexpr unsigned kStack = special_registers(Arch::x86_64).stack;
constexpr unsigned kFrame = special_registers(Arch::x86_64).frame;
constexpr std::array<uint8_t, 16> kDwarfNumbers{0, 2, 1,  3,  7,  6,  4,  5,
                                                8, 9, 10, 11, 12, 13, 14, 15};

// What follows each opcode, sixteen to a row:
//   . nothing   m operands   b a byte   w two bytes   z two or four   B m and b   Z m and z
//   v two, four or eight   a an address   e three bytes   p it is a prefix   x it is invalid
constexpr std::string_view kOneByte =
    "mmmmbzxxmmmmbzx."
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xx.mppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw...BZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbzzxb...."
    "p.pp..mm......mm";
constexpr std::string_view kTwoBytes =
    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    "......x.mxBxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmmmmmmm"
    "zzzzzzzzzzzzzzzz"
    "mmmmmmmmmmmmmmmm"
    "...mBmmm...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";

// The parts of one instruction.
class Fields {
 public:
  explicit Fields(std::string_view code) : code_(code) {
    read_prefixes();
    const char form = read_opcode();
    is_valid = form != 'x' && form != 'p';
    if (form == 'm' || form == 'B' || form == 'Z') read_operands();
    immediate = take(immediate_size(form));
  }

  unsigned size = 0;
  bool is_valid = false;
  // 0 for the one-byte opcodes, 1 for those after 0x0f, and so on.
  unsigned map = 0;
  unsigned opcode = 0;
  bool is_wide = false;
  // The register in the low bits of the opcode.
  unsigned embedded = 0;
  // The middle of the operand byte: as a part of the opcode, and as a register.
  unsigned extension = 0;
  unsigned reg = 0;
  // The other operand, if it is a register, or memory at a register plus `displacement`.
  std::optional<unsigned> direct;
  std::optional<unsigned> base;
  int64_t displacement = 0;
  int64_t immediate = 0;

 private:
  unsigned byte() { return load_le<uint8_t>(code_, size++); }
  int64_t take(unsigned count) {
    uint64_t value = 0;
    for (unsigned i = 0; i < count; ++i) value |= uint64_t{byte()} << (8 * i);
    return count == 0 ? 0 : sign_extended(value, 8 * count);
  }
  unsigned number(unsigned low, unsigned rex_bit) const {
    return kDwarfNumbers[(low & 7) | ((rex_ & rex_bit) != 0 ? 8 : 0)];
  }

  void read_prefixes() {
    for (opcode = byte(); kOneByte[opcode] == 'p' && size < 15; opcode = byte()) {
      rex_ = opcode >> 4 == 4 ? opcode : 0;
      is_short_ = is_short_ || opcode == 0x66;
      has_short_address_ = has_short_address_ || opcode == 0x67;
    }
    is_wide = (rex_ & 8) != 0;
    embedded = number(opcode, 1);
  }

  char read_opcode() {
    if (opcode == 0x0f) {
      opcode = byte();
      map = opcode == 0x38 ? 2 : opcode == 0x3a ? 3 : 1;
      if (map > 1) opcode = byte();
    } else if (opcode == 0xc5 || opcode == 0xc4 || opcode == 0x62) {
      // Vector instructions pack their prefixes and their map into one, two or three bytes.
      const unsigned first = byte();
      map = opcode == 0xc5 ? 1 : std::max(first & 7, 1U);
      size += opcode == 0xc5 ? 0 : opcode == 0xc4 ? 1 : 2;
      opcode = byte();
    }
    if (map <= 1) return (map == 0 ? kOneByte : kTwoBytes)[opcode];
    return map == 3 ? 'B' : 'm';
  }

  void read_operands() {
    const unsigned operands = byte();
    const unsigned mode = operands >> 6;
    extension = operands >> 3 & 7;
    reg = number(extension, 4);
    if (mode == 3) {
      direct = number(operands, 1);
      return;
    }
    const bool has_scale = (operands & 7) == 4;
    const unsigned location = has_scale ? byte() : operands;
    const bool has_index = has_scale && number(location >> 3, 2) != kStack;
    const bool has_no_base = mode == 0 && (location & 7) == 5;
    displacement = take(mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
    if (!has_index && !has_no_base) base = number(location, 1);
  }

  unsigned immediate_size(char form) const {
    const unsigned usual = is_short_ && !is_wide ? 2 : 4;
    if (map == 0 && (opcode | 1) == 0xf7 && extension < 2) return opcode == 0xf6 ? 1 : usual;
    if (form == 'b' || form == 'B') return 1;
    if (form == 'z' || form == 'Z') return usual;
    if (form == 'v') return is_wide ? 8 : usual;
    if (form == 'a') return has_short_address_ ? 4 : 8;
    return form == 'w' ? 2 : form == 'e' ? 3 : 0;
  }

  std::string_view code_;
  unsigned rex_ = 0;
  bool is_short_ = false;
  bool has_short_address_ = false;
};

void read_flow(const Fields& in, uint64_t end, Instruction& out) {
  const unsigned op = in.opcode;
  if (in.map == 1 && op >> 4 == 8) out.goes(Flow::branch, end, in.immediate);
  if (in.map == 1 && op == 0x0b) out.flow = Flow::stop;
  if (in.map != 0) return;
  if (op >> 4 == 7 || (op >= 0xe0 && op <= 0xe3)) out.goes(Flow::branch, end, in.immediate);
  if (op == 0xe8) out.goes(Flow::call, end, in.immediate);
  if (op == 0xe9 || op == 0xeb) out.goes(Flow::jump, end, in.immediate);
  if (op == 0xff && in.extension == 2) out.flow = Flow::call;
  if (op == 0xff && in.extension == 4) out.flow = Flow::jump;
  if (op == 0xc2 || op == 0xc3 || op == 0xcc || op == 0xf4) out.flow = Flow::stop;
}

void read_pushes_and_pops(const Fields& in, Instruction& out) {
  const unsigned op = in.opcode;
  if (op >> 3 == 0x0a || op == 0x68 || op == 0x6a || op == 0x9c ||
      (op == 0xff && in.extension == 6)) {
    out.does(EffectKind::add, kStack, kStack, -8);
    if (op >> 3 == 0x0a) out.does(EffectKind::store, in.embedded, kStack);
  }
  if (op == 0xc9) out.does(EffectKind::add, kStack, kFrame);
  if (op >> 3 == 0x0b || op == 0xc9 || op == 0x8f || op == 0x9d) {
    if (op >> 3 == 0x0b || op == 0xc9)
      out.does(EffectKind::load, op == 0xc9 ? kFrame : in.embedded, kStack);
    out.does(EffectKind::add, kStack, kStack, 8);
  }
}

void read_moves_and_sums(const Fields& in, Instruction& out) {
  const unsigned op = in.opcode;
  if (op == 0x89 && in.direct) out.does(EffectKind::add, *in.direct, in.reg);
  if (op == 0x89 && in.base) out.does(EffectKind::store, in.reg, *in.base, in.displacement);
  if (op == 0x8b && in.direct) out.does(EffectKind::add, in.reg, *in.direct);
  if ((op == 0x8b || op == 0x8d) && in.base) {
    out.does(op == 0x8b ? EffectKind::load : EffectKind::add, in.reg, *in.base, in.displacement);
  }
  if ((op == 0x81 || op == 0x83) && in.direct && in.extension != 7) {
    const bool is_sum = in.extension == 0 || in.extension == 5;
    out.does(is_sum ? EffectKind::add : EffectKind::forget, *in.direct, *in.direct,
             in.extension == 0 ? in.immediate : -in.immediate);
  }
  if (op < 0x38 && (op & 7) == 1 && in.direct) out.does(EffectKind::forget, *in.direct);
  if (op < 0x38 && (op & 7) == 3) out.does(EffectKind::forget, in.reg);
}

}  // namespace

Instruction decode_x86_64(std::string_view code, uint64_t address) {
  const Fields fields(code);
  Instruction instruction{.size = fields.size};
  if (!fields.is_valid) return {.size = fields.size, .flow = Flow::stop};
  read_flow(fields, address + fields.size, instruction);
  if (fields.map == 0) read_pushes_and_pops(fields, instruction);
  if (fields.map == 0 && fields.is_wide) read_moves_and_sums(fields, instruction);
  return instruction;
}

}  // namespace pack::inline formats
