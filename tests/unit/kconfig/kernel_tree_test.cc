// Finding a config, applying to a kernel tree, and telling why kconfig dropped an option.

#include "kconfig/kernel_tree.h"

#include "base/process.h"
#include "kconfig/apply.h"
#include "kconfig/config_source.h"
#include "kconfig/lost_option.h"
#include "support/diagnostics.h"
#include "support/replaced.h"
#include "verify/checked_image.h"

namespace pack::test {
namespace {

using MakeVariables = std::map<std::string, std::string>;

constexpr std::string_view kTopKconfig = R"(source "arch/$(SRCARCH)/Kconfig"
source "Kconfig"
config PROC_FS
	bool "proc" if EXPERT
	help
	  This text is no Kconfig, though it
	  depends on NOTHING

menu "Drivers"
	depends on BUS
config DISK
	tristate "disk"
	depends on BLOCK && \
		!TINY
	select HELPER if BLOCK
endmenu
config BUS
	tristate "bus"
	depends on PCI
config HELPER
	bool
config FANCY
	bool "fancy"
	depends on $(cc-option,-ffancy)
choice
	prompt "rate"
config HZ_100
	bool "100"
config HZ_250
	bool "250"
endchoice
if !TINY
config CPUS
	int "cpus"
endif
)";

// A function stands in for `make olddefconfig`.
class ApplyingToATree : public testing::Test {
 protected:
  ApplyingToATree() {
    save("Kconfig", kTopKconfig);
    save("arch/x86/Kconfig", "config PCI\n\tbool \"pci\"\n\tdepends on !TINY || EXPERT\n");
    save("scripts/kconfig/Makefile", "");
    save(".config", config_text("X86_64 SYSFS"));
  }

  void save(const std::string& path, std::string_view text) const {
    write_file(folder_ / path, text);
  }
  // These variables keep the environment's out.
  kconfig::KernelTree open(MakeVariables variables = {}, const std::string& below = "") const {
    for (const char* name : {"ARCH", "LLVM", "CROSS_COMPILE", "KBUILD_OUTPUT", "KCONFIG_CONFIG"}) {
      variables.emplace(name, "");
    }
    return {folder_ / below, variables};
  }
  Diagnostic refusal(const MakeVariables& variables = {}, const std::string& below = "") const {
    return thrown_by([&] { open(variables, below); });
  }
  static KernelConfig fragment(const std::string& options) {
    return KernelConfig::parse_fragment(Bytes(config_text(options, false)), "mine");
  }
  kconfig::AppliedConfig apply(const Strings& capabilities, const std::string& options = "") const {
    return kconfig::apply_to_config(open(), fragment(options), capabilities);
  }

  Outcome olddefconfig(const Command& make) {
    last_make_ = make.argv;
    for (const std::string& word : make.argv) {
      if (!word.starts_with("KCONFIG_CONFIG=")) continue;
      const std::string file = word.substr(word.find('=') + 1);
      KernelConfig config = KernelConfig::parse(read_file(file), file);
      settle_(config);
      std::string text;
      for (const auto& [option, setting] : config.settings()) {
        text += config_line(option, setting.value) + "\n";
      }
      write_file(file, text);
    }
    return make_ends_;
  }

  TempDir folder_;
  CapturedLog log_;
  std::function<void(KernelConfig&)> settle_ = [](KernelConfig&) {};
  Outcome make_ends_;
  Strings last_make_;
  Strings not_installed_;
  Replaced<decltype(run_program)> make_{run_program,
                                        [this](const Command& make) { return olddefconfig(make); }};
  Replaced<decltype(find_program)> path_{
      find_program, [this](const std::string& name) {
        return has(not_installed_, name) ? std::nullopt : std::optional<fs::path>(name);
      }};
};

TEST_F(ApplyingToATree, SortsTheChangesByTheirCauseAndKeepsTheOldConfig) {
  settle_ = [](KernelConfig& config) {
    config.set("NEW_IN_THIS_TREE", "m");
    if (config.support("PROC_FS") == Support::yes) config.set("A_FOLLOWER", "y");
  };
  const kconfig::AppliedConfig applied = apply({"procfs", "sysfs"}, "CPUS=4");
  std::string changes;
  for (const auto& [cause, option, before, after] : applied.changes) {
    changes += fmt::format("{} {} {}>{};", static_cast<int>(cause), option, before, after);
  }
  EXPECT_EQ(changes, "0 CPUS n>4;0 PROC_FS n>y;1 A_FOLLOWER n>y;2 NEW_IN_THIS_TREE n>m;");
  EXPECT_EQ(read_file(folder_ / ".config").view(), config_text("X86_64 SYSFS"));
  open().replace_config(applied.text);
  EXPECT_EQ(open().config().value("CPUS"), "4");
  EXPECT_EQ(read_file(folder_ / ".config.old").view(), config_text("X86_64 SYSFS"));
}

TEST_F(ApplyingToATree, AConfigThatHasItAllIsLeftAlone) {
  settle_ = [](KernelConfig& config) { config.set("NEW_IN_THIS_TREE", "m"); };
  const kconfig::AppliedConfig applied = apply({"sysfs"}, "SYSFS");
  EXPECT_EQ(applied.failures, Strings());
  EXPECT_TRUE(applied.text.empty());
}

TEST_F(ApplyingToATree, GivesNoConfigUnlessAllThatWasAskedHolds) {
  const auto failure = [&](const Strings& capabilities, const std::string& options) {
    const kconfig::AppliedConfig applied = apply(capabilities, options);
    EXPECT_TRUE(applied.text.empty());
    return join(applied.failures, "\n");
  };
  EXPECT_THAT(failure({"procfs"}, "PROC_FS=n"),
              testing::StartsWith("mine:1: `# CONFIG_PROC_FS is not set` stands against procfs"));
  EXPECT_THAT(failure({"sampling"}, ""), testing::StartsWith("sampling cannot be had"));
  settle_ = [](KernelConfig& config) { config.set("PROC_FS", "n"); };
  EXPECT_EQ(failure({"procfs"}, ""),
            "procfs: `CONFIG_PROC_FS=y` did not survive olddefconfig, which made it off\n"
            "  it can be changed only with EXPERT (Kconfig:4), but CONFIG_EXPERT is off");
  settle_ = [](KernelConfig& config) {
    if (config.support("TINY") == Support::yes) config.set("SYSFS", "n");
  };
  EXPECT_EQ(failure({"sysfs"}, "TINY"),
            "each option survived, yet the config lacks sysfs\n  set CONFIG_SYSFS=y");
}

TEST_F(ApplyingToATree, WarnsOfAnotherToolchain) {
  save(".config", config_text("X86_64 CC_VERSION_TEXT=\"gcc-11\""));
  settle_ = [](KernelConfig& config) { config.set("CC_VERSION_TEXT", "\"gcc-12\""); };
  not_installed_ = {"pahole"};
  apply({}, "DEBUG_INFO_BTF");
  EXPECT_THAT(log_.messages("other-compiler"),
              testing::ElementsAre(testing::HasSubstr("with gcc-11, and now with gcc-12")));
  EXPECT_EQ(log_.messages("no-pahole").size(), 1U);
}

TEST_F(ApplyingToATree, QuotesAMakeThatFails) {
  make_ends_ = {2, false, "", "syntax error\n"};
  const Diagnostic error = thrown_by([&] { apply({"procfs"}); });
  EXPECT_EQ(error.id, "program-failed");
  EXPECT_THAT(error.cause, testing::EndsWith("is as it was\n  | syntax error"));
}

TEST_F(ApplyingToATree, FindsTheSourceAndTheConfigAsMakeWould) {
  save("build/.config", config_text("X86_64"));
  EXPECT_EQ(refusal({}, "build").id, "not-kernel-source");
  EXPECT_EQ(open({{"O", folder_ / "build"}}).config_file(), folder_ / "build/.config");
  make_symlink(folder_ / "build/source", "..");
  EXPECT_EQ(open({}, "build").source(), fs::canonical(folder_.path()));
  EXPECT_EQ(refusal({{"KCONFIG_CONFIG", "other"}}).id, "no-kernel-config");
}

TEST_F(ApplyingToATree, TheArchitectureAndCompilerAreTheConfigs) {
  EXPECT_EQ(refusal({{"ARCH", "arm64"}}).id, "wrong-arch");
  EXPECT_EQ(refusal({{"ARCH", "vax"}}).place.file, "ARCH");
  save(".config", config_text("X86_32"));
  EXPECT_EQ(refusal().id, "wrong-arch");
  save(".config", config_text("X86_64 CC_IS_CLANG"));
  EXPECT_EQ(refusal().id, "other-compiler");
  EXPECT_EQ(refusal({{"LLVM", "1"}, {"ARCH", "x86"}}).id, "");

  save(".config", config_text("ARCH_RV64I"));
  apply({});
  EXPECT_THAT(last_make_,
              testing::IsSupersetOf({"ARCH=riscv", "CROSS_COMPILE=riscv64-linux-gnu-"}));
  not_installed_ = {"riscv64-linux-gnu-gcc"};
  EXPECT_EQ(refusal().id, "missing-program");
}

TEST_F(ApplyingToATree, TheKconfigFilesTellWhyAnOptionWasLost) {
  const kconfig::KconfigFiles files(folder_.path(), "x86");
  // The option, the value that was asked for, what kconfig made, and why.
  const std::vector<Strings> cases{
      {"DISK", "m", "BLOCK TINY",
       "DISK depends on BUS (Kconfig:10), but CONFIG_BUS is off\n"
       "BUS depends on PCI (Kconfig:19), but CONFIG_PCI is off\n"
       "PCI depends on !TINY || EXPERT (arch/x86/Kconfig:3), but CONFIG_TINY is y and "
       "CONFIG_EXPERT is off\n"
       "DISK depends on !TINY (Kconfig:13), but CONFIG_TINY is y"},
      {"DISK", "y", "BLOCK PCI BUS=m", "DISK depends on BUS (Kconfig:10), but CONFIG_BUS is m"},
      {"HELPER", "n", "DISK=m BLOCK", "CONFIG_DISK selects it (Kconfig:15)"},
      {"HELPER", "y", "",
       "it has no prompt (Kconfig:20), so no config can set it; it is selected by DISK"},
      {"FANCY", "y", "",
       "FANCY depends on $(cc-option,-ffancy) (Kconfig:24), but the toolchain does not meet that"},
      {"HZ_100", "y", "HZ_250", "it is one of a choice, and CONFIG_HZ_250 is chosen"},
      {"CPUS", "4", "TINY", "CPUS depends on !TINY (Kconfig:32), but CONFIG_TINY is y"},
      {"CPUS", "many", "", "many is not a value that it takes here (Kconfig:33)"},
      {"PROCFS", "y", "",
       "this kernel has no such option for this architecture; did you mean CONFIG_PROC_FS?"}};
  for (const Strings& row : cases) {
    const KernelConfig result = KernelConfig::parse(Bytes(config_text(row[2])), "result");
    EXPECT_EQ(join(kconfig::explain_lost_option(files, result, row[0], row[1]), "\n"), row[3]);
  }
}

class FindingAConfig : public testing::Test {
 protected:
  // The value of CONFIG_WHERE, or the id of the error.
  std::string found_in(const std::string& path) const {
    fetch::SourceContext context{Cache(folder_ / "cache"), fetch::Inputs(folder_.path())};
    fetch::Sources sources(context, Arch::x86_64);
    std::string value;
    const Diagnostic error = thrown_by([&] {
      value = kconfig::load_config(fetch::Source::parse_argument(folder_ / path, ""), sources)
                  .value("WHERE");
    });
    return value + error.id;
  }
  static std::string zipped_config(const std::string& where) {
    return compress({Codec::gzip, 1}, "CONFIG_WHERE=" + where + "\n");
  }
  static Bytes kernel_holding(const std::string& where) {
    return program_saying("IKCFG_ST" + zipped_config(where) + "IKCFG_ED");
  }

  TempDir folder_;
};

TEST_F(FindingAConfig, InAFileOrBuiltIntoAKernel) {
  write_file(folder_ / "config.gz", zipped_config("file"));
  write_file(folder_ / "vmlinux", kernel_holding("kernel"));
  write_file(folder_ / "plain", program_saying(""));
  EXPECT_EQ(found_in("config.gz"), "file");
  EXPECT_EQ(found_in("vmlinux"), "kernel");
  EXPECT_EQ(found_in("plain"), "no-kernel-config");
}

TEST_F(FindingAConfig, InAPackageAFileComesBeforeAModule) {
  write_file(folder_ / "package/boot/vmlinuz-6.1", program_saying(""));
  EXPECT_EQ(found_in("package"), "no-kernel-config");
  write_file(folder_ / "package/lib/modules/6.1/kernel/kernel/configs.ko",
             kernel_holding("module"));
  EXPECT_EQ(found_in("package"), "module");
  write_file(folder_ / "package/boot/config-6.1", zipped_config("boot"));
  EXPECT_EQ(found_in("package"), "boot");
  write_file(folder_ / "package/boot/config-6.2", zipped_config("another"));
  EXPECT_EQ(found_in("package"), "several-kernels");
}

}  // namespace
}  // namespace pack::test
