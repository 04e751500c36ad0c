#include <gtest/gtest.h>

#include "kconfig/fragment.h"
#include "kconfig/kconfig_expression.h"

namespace pack::kconfig {
namespace {

KernelConfig config_of(std::string text, bool whole) {
  for (int i = 0; whole && i < 30; ++i) text += fmt::format("\nCONFIG_HAVE_THING_{}=y", i);
  return KernelConfig::parse(Bytes(std::move(text)), "config");
}

TEST(Capabilities, KernelStacksDependOnTheArchitecture) {
  const auto cure = [](Arch arch) {
    KernelConfig guessing = config_of("CONFIG_UNWINDER_GUESS=y", true);
    guessing.assume(arch);
    return plan_fragment(guessing, {"kernel-stacks"}).assignments();
  };
  EXPECT_EQ(cure(Arch::x86_64), (Strings{"CONFIG_UNWINDER_ORC=y", "CONFIG_UNWINDER_GUESS=n"}));
  EXPECT_EQ(cure(Arch::aarch64), Strings());
  EXPECT_EQ(cure(Arch::riscv64), Strings{"CONFIG_FRAME_POINTER=y"});
}

TEST(Capabilities, TheCureHasTheOptionsThatItDependsOn) {
  EXPECT_EQ(how_to_enable(config_of("CONFIG_A=y", false), "syscall-tracing"),
            "set CONFIG_FTRACE=y CONFIG_FTRACE_SYSCALLS=y");
}

TEST(KconfigExpression, FollowsTheLanguage) {
  const KernelConfig config = config_of("CONFIG_Y=y\nCONFIG_M=m\nCONFIG_VERSION=99", true);
  const auto value = [&](const char* text) {
    return KconfigExpression(kconfig_tokens(text)).evaluate(config);
  };
  EXPECT_EQ(value("Y || N && N"), Support::yes);
  EXPECT_EQ(value("(Y || N) && (N)"), Support::no);
  EXPECT_EQ(value("Y && !M # N"), Support::module);
  EXPECT_EQ(value("M=y || N!=n"), Support::no);
  EXPECT_EQ(value("VERSION >= 121"), Support::no);
  EXPECT_EQ(value("!(VERSION > 0x63)"), Support::yes);
  EXPECT_EQ(value("Y && $(cc-option,$(a) || b)"), Support::unknown);
}

}  // namespace
}  // namespace pack::kconfig
