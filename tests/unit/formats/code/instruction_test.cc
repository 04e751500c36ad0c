#include "formats/code/instruction.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

std::string machine_code(std::string_view hex) {
  std::string bytes;
  for (const std::string& word : words(hex)) {
    const uint64_t value = parse_number(word, 16).value();
    for (size_t i = 0; i < word.size() / 2; ++i) bytes += static_cast<char>(value >> 8 * i);
  }
  return bytes;
}

std::string in_words(const Effect& effect) {
  const Strings forms{"",          "r{0}=r{1}{2:+} ",   "r{0}+=r{1}*{2} ",
                      "r{0}={2} ", "[r{1}{2:+}]=r{0} ", "r{0}=[r{1}{2:+}] ",
                      "r{0}=? "};
  return fmt::format(fmt::runtime(forms.at(static_cast<size_t>(effect.kind))), effect.reg,
                     effect.other, effect.value);
}

// Each case is one whole instruction at 0x1000, as objdump prints it, and what it does.
void expect_decoded(Arch arch, const std::vector<std::pair<std::string, std::string>>& cases) {
  const Strings flows{"", "call ", "jump ", "branch ", "stop "};
  for (const auto& [hex, meaning] : cases) {
    const std::string code = machine_code(hex);
    const Instruction instruction = decode(arch, code + std::string(8, '\0'), 0x1000);
    std::string said = flows.at(static_cast<size_t>(instruction.flow));
    if (instruction.target) said += fmt::format("{:x} ", *instruction.target);
    for (const Effect& effect : instruction.effects) said += in_words(effect);
    EXPECT_EQ(trim(said), meaning) << hex;
    EXPECT_EQ(instruction.size, code.size()) << hex;
  }
}

TEST(Instructions, OfX86) {
  expect_decoded(Arch::x86_64, {{"55", "r7=r7-8 [r7+0]=r6"},           // push %rbp
                                {"41 5c", "r12=[r7+0] r7=r7+8"},       // pop %r12
                                {"48 89 e5", "r6=r7+0"},               // mov %rsp,%rbp
                                {"48 83 ec 28", "r7=r7-40"},           // sub $40,%rsp
                                {"48 83 e4 f0", "r7=?"},               // and $-16,%rsp
                                {"48 89 5c 24 08", "[r7+8]=r3"},       // mov %rbx,8(%rsp)
                                {"48 8d 65 f0", "r7=r6-16"},           // lea -16(%rbp),%rsp
                                {"c9", "r7=r6+0 r6=[r7+0] r7=r7+8"},   // leave
                                {"e8 fb ff ff ff", "call 1000"},       // call .
                                {"ff 25 00 00 00 00", "jump"},         // jmp *0(%rip)
                                {"0f 84 10 00 00 00", "branch 1016"},  // je
                                {"c3", "stop"},                        // ret
                                {"f3 0f 1e fa", ""},                   // endbr64
                                {"48 b8 0102030405060708", ""},        // movabs
                                {"66 f7 c1 01 00", ""},                // test $1,%cx
                                {"c4 e3 7d 18 c1 01", ""}});           // vinsertf128
}

TEST(Instructions, OfAarch64) {
  expect_decoded(Arch::aarch64,
                 {{"a9be7bfd", "[r31-32]=r29 [r31-24]=r30 r31=r31-32"},  // stp x29, x30, [sp, -32]!
                  {"a8c27bfd", "r29=[r31+0] r30=[r31+8] r31=r31+32"},    // ldp x29, x30, [sp], 32
                  {"f9000bf3", "[r31+16]=r19"},                          // str x19, [sp, 16]
                  {"f81f0ffe", "[r31-16]=r30 r31=r31-16"},               // str x30, [sp, -16]!
                  {"d14007ff", "r31=r31-4096"},                          // sub sp, sp, 1, lsl 12
                  {"d282000c", "r12=4096"},                              // mov x12, 4096
                  {"cb2c63ff", "r31+=r12*-1"},                           // sub sp, sp, x12
                  {"97ffffff", "call ffc"},                              // bl
                  {"54000040", "branch 1008"},                           // b.eq
                  {"d61f0220", "jump"},                                  // br x17
                  {"d65f03c0", "stop"}});                                // ret
}

TEST(Instructions, OfRiscv) {
  expect_decoded(Arch::riscv64, {{"1141", "r2=r2-16"},                  // addi sp,sp,-16
                                 {"7139", "r2=r2-64"},                  // addi sp,sp,-64
                                 {"e406", "[r2+8]=r1"},                 // sd ra,8(sp)
                                 {"60a2", "r1=[r2+8]"},                 // ld ra,8(sp)
                                 {"0800", "r8=r2+16"},                  // addi s0,sp,16
                                 {"72fd", "r5=-4096"},                  // lui t0,0xfffff
                                 {"9116", "r2+=r5*1"},                  // add sp,sp,t0
                                 {"a011", "jump 1004"},                 // j
                                 {"c111", "branch 1004"},               // beqz a0
                                 {"8082", "stop"},                      // ret
                                 {"81010113", "r2=r2-2032"},            // addi sp,sp,-2032
                                 {"7e113423", "[r2+2024]=r1"},          // sd ra,2024(sp)
                                 {"7e813083", "r1=[r2+2024]"},          // ld ra,2024(sp)
                                 {"40510133", "r2+=r5*-1"},             // sub sp,sp,t0
                                 {"00b50463", "branch 1008"},           // beq a0,a1
                                 {"ffdff0ef", "call ffc"},              // jal
                                 {"00001097 010080e7", "call 2010"}});  // auipc ra; jalr
}

TEST(Instructions, OneThatIsCutShortStopsTheFlow) {
  EXPECT_EQ(decode(Arch::x86_64, machine_code("e8 00"), 0).flow, Flow::stop);
}

TEST(Instructions, AReturnAddressFollowsACall) {
  EXPECT_EQ(call_ending(Arch::x86_64, machine_code("90 e8 00000010"), 0x1000)->target, 0x1010U);
  EXPECT_EQ(call_ending(Arch::x86_64, machine_code("90 90 90 ff d0"), 0x1000)->size, 2U);
  EXPECT_FALSE(call_ending(Arch::aarch64, machine_code("d65f03c0"), 0x1000));
}

TEST(Instructions, ALinkageStubNamesItsSlot) {
  for (const auto& [arch, hex, slot] :
       {std::tuple(Arch::x86_64, "f3 0f 1e fa f2 ff 25 00002000", 0x300bU),
        {Arch::aarch64, "b0000010 f9400e11 91006210 d61f0220", 0x2018U},
        {Arch::riscv64, "00002e17 ff8e3e03 000e0367", 0x2ff8U}}) {
    const std::string code = machine_code(hex);
    EXPECT_THAT(linkage_stubs(arch, code, 0x1000),
                testing::ElementsAre(testing::FieldsAre(0x1000, 0x1000 + code.size(), slot)));
  }
}

}  // namespace
}  // namespace pack::inline formats
