#include "kconfig/capabilities.h"

#include <gtest/gtest.h>

#include "kconfig/fragment.h"
#include "kconfig/kconfig_expression.h"
#include "support/diagnostics.h"
#include "verify/checked_image.h"

namespace pack::kconfig {
namespace {

KernelConfig config_of(std::string text, bool whole) {
  for (int i = 0; whole && i < 30; ++i) text += fmt::format("\nCONFIG_HAVE_THING_{}=y", i);
  return KernelConfig::parse(Bytes(std::move(text)), "config");
}

// The options are as `config_text` takes them.
KernelConfig kernel_with(const std::string& options, KernelVersion version = {6, 1},
                         bool whole = true) {
  KernelConfig config = KernelConfig::parse(Bytes(test::config_text(options, whole)), "config");
  config.assume(version);
  return config;
}

Support after_laying(KernelConfig base, const std::string& options, const char* capability) {
  base.lay(kernel_with(options, {}, false));
  return judge(base, capability).support;
}

TEST(Capabilities, SetsExpandWithoutRepeats) {
  EXPECT_EQ(expand_capability("btf"), Strings{"btf"});
  EXPECT_EQ(join(expand_capability("bpf-tools"), " "),
            "sampling kernel-symbols kernel-stacks user-stacks procfs sysfs perf-syscalls "
            "tracepoints kprobes uprobes bpf bpf-tracing btf");
  const Diagnostic typo = test::thrown_by([] { expand_capability("tracng"); });
  EXPECT_EQ(typo.id, "unknown-capability");
  EXPECT_EQ(typo.cure, "did you mean `tracing`?");
}

TEST(Capabilities, WhatAFragmentLeavesUnsaidIsUnknown) {
  EXPECT_EQ(judge(kernel_with("SYSFS"), "procfs").support, Support::no);
  EXPECT_EQ(judge(kernel_with("SYSFS", {6, 1}, false), "procfs").support, Support::unknown);
  const Verdict stacks = judge(kernel_with("UNWINDER_ORC", {6, 1}, false), "kernel-stacks");
  EXPECT_EQ(stacks.support, Support::unknown);
  EXPECT_TRUE(stacks.needs_arch);
}

TEST(Capabilities, AModuleWillNotDoForWhatIsNeededToLoadOne) {
  const KernelConfig config = kernel_with("MMU BINFMT_ELF=m BINFMT_SCRIPT=m");
  EXPECT_EQ(judge(config, "scripts").support, Support::module);
  EXPECT_EQ(judge(config, "elf").support, Support::no);
  EXPECT_EQ(how_to_enable(config, "elf"), "set CONFIG_BINFMT_ELF=y");
}

TEST(Capabilities, AFragmentCountsAsKconfigWouldLeaveIt) {
  const KernelConfig bare = kernel_with("X86_64 TRACING_SUPPORT HAVE_SYSCALL_TRACEPOINTS");
  EXPECT_EQ(after_laying(bare, "FTRACE_SYSCALLS", "syscall-tracing"), Support::no);
  EXPECT_EQ(after_laying(bare, "FTRACE FTRACE_SYSCALLS", "syscall-tracing"), Support::yes);
  // An option with no prompt follows the one that selects it, and only that.
  EXPECT_EQ(after_laying(bare, "FTRACE FTRACE_SYSCALLS", "tracepoints"), Support::yes);
  EXPECT_EQ(after_laying(bare, "FTRACE EVENT_TRACING", "tracepoints"), Support::no);
  // A default comes with what it depends on.
  EXPECT_EQ(after_laying(bare, "BLK_DEV_INITRD", "initrd-xz"), Support::yes);
  // Of a choice, the later one wins.
  EXPECT_EQ(after_laying(kernel_with("X86_64 UNWINDER_GUESS"), "UNWINDER_ORC", "kernel-stacks"),
            Support::yes);
}

TEST(Capabilities, TheCureDependsOnTheVersion) {
  const auto cure = [](KernelVersion version, const char* capability) {
    return how_to_enable(kernel_with("TRACING_SUPPORT FTRACE HAVE_KPROBES", version), capability);
  };
  EXPECT_EQ(cure({6, 11}, "kprobes"), "set CONFIG_KPROBES=y CONFIG_KPROBE_EVENTS=y");
  EXPECT_EQ(cure({4, 9}, "kprobes"), "set CONFIG_MODULES=y CONFIG_KPROBES=y CONFIG_KPROBE_EVENT=y");
  EXPECT_EQ(cure({5, 4}, "initrd-zstd"),
            "initrd-zstd cannot be had: CONFIG_RD_ZSTD came with Linux 5.9, and this config is of "
            "5.4");
}

TEST(Capabilities, WhatComesFreeIsNotAskedFor) {
  const KernelConfig config = kernel_with("TRACING_SUPPORT HAVE_SYSCALL_TRACEPOINTS");
  EXPECT_EQ(how_to_enable(config, "tracepoints"),
            "set CONFIG_FTRACE=y CONFIG_ENABLE_DEFAULT_TRACERS=y");
  EXPECT_EQ(plan_fragment(config, {"tracepoints", "syscall-tracing"}).text(),
            "# syscall-tracing: the menu that holds all tracing\nCONFIG_FTRACE=y\n"
            "# syscall-tracing: it gives each system call an event\nCONFIG_FTRACE_SYSCALLS=y\n");
}

TEST(Capabilities, WhatCannotBeHadAddsNothingToTheFragment) {
  const Fragment fragment =
      plan_fragment(kernel_with("TRACING_SUPPORT"), {"function-tracing", "procfs"});
  EXPECT_EQ(fragment.assignments(), Strings{"CONFIG_PROC_FS=y"});
  EXPECT_THAT(fragment.obstacles,
              testing::ElementsAre(testing::StartsWith(
                  "function-tracing cannot be had: CONFIG_HAVE_FUNCTION_TRACER is off")));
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
