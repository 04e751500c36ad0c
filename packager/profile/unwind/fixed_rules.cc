#include "profile/unwind/fixed_rules.h"

#include "formats/code/instruction.h"

namespace pack::profile {
namespace {

using namespace std::string_view_literals;

// Its two instructions, which load the number of rt_sigreturn and enter the kernel.
std::pair<std::string_view, std::string_view> trampoline(Arch arch) {
  if (arch == Arch::x86_64) return {"\x48\xc7\xc0\x0f\0\0\0"sv, "\x0f\x05"sv};
  if (arch == Arch::aarch64) return {"\x68\x11\x80\xd2"sv, "\x01\0\0\xd4"sv};
  return {"\x93\x08\xb0\x08"sv, "\x73\0\0\0"sv};
}

// struct rt_sigframe, from the stack pointer that the handler returns with.
FrameRule signal_frame(Arch arch) {
  const SpecialRegisters special = special_registers(arch);
  const auto saved = [&](unsigned slot) {
    const int64_t first = arch == Arch::x86_64 ? 40 : arch == Arch::aarch64 ? 312 : 304;
    return Recipe{special.stack, first + 8 * int64_t{slot}, true};
  };
  constexpr std::array<unsigned, 16> kX86Slots{13, 12, 14, 11, 9, 8, 10, 15,
                                               0,  1,  2,  3,  4, 5, 6,  7};
  FrameRule rule;
  rule.is_signal = true;
  rule.has_frame_pointer = true;
  rule.return_address = saved(arch == Arch::x86_64 ? 16 : arch == Arch::aarch64 ? 32 : 0);
  for (unsigned reg = 0; reg < (arch == Arch::x86_64 ? 16 : 32); ++reg) {
    const Recipe recipe = saved(arch == Arch::x86_64 ? kX86Slots[reg] : reg);
    if (reg == special.stack) rule.frame_address = recipe;
    rule.restored.emplace_back(reg, recipe);
  }
  return rule;
}

}  // namespace

std::optional<FrameRule> signal_frame_at(const ElfFile& code, uint64_t address) {
  const auto [load, enter] = trampoline(*code.arch());
  for (const size_t before : {size_t{0}, load.size()}) {
    const std::string_view found = code.at_address(address - before);
    if (found.starts_with(load) && found.substr(load.size()).starts_with(enter)) {
      return signal_frame(*code.arch());
    }
  }
  return std::nullopt;
}

FrameRule frame_pointer_rule(Arch arch) {
  // On RISC-V it points past the saved pair; elsewhere, at it.
  const unsigned frame = special_registers(arch).frame;
  FrameRule rule;
  rule.frame_address = {frame, arch == Arch::riscv64 ? 0 : 16};
  rule.return_address = {.offset = -8, .is_stored = true};
  rule.restored = {{frame, {.offset = -16, .is_stored = true}}};
  rule.is_inferred = true;
  return rule;
}

FrameRule go_frame_rule(Arch arch, uint64_t frame_size) {
  const SpecialRegisters special = special_registers(arch);
  const auto size = static_cast<int64_t>(frame_size);
  FrameRule rule;
  rule.frame_address = {special.stack, arch == Arch::x86_64 ? size + 8 : size};
  // Where a call leaves it in a register, Go stores it at the bottom of the frame.
  rule.return_address = arch == Arch::x86_64 ? Recipe{.offset = -8, .is_stored = true}
                        : size == 0          ? Recipe{special.link}
                                             : Recipe{special.stack, 0, true};
  return rule;
}

}  // namespace pack::profile
