// The checks of what the kernel and the loader will run.

#include "verify/checked_image.h"

namespace pack::test {
namespace {

using StartupChecks = CheckedImage;

Bytes linked_program(const Strings& needed, const std::string& runpath = "") {
  return build_elf(
      {.interpreter = "/lib64/ld-linux-x86-64.so.2", .needed = needed, .runpath = runpath});
}

TEST_F(StartupChecks, InitMustBeThere) {
  put("/linuxrc", program_saying(""));
  EXPECT_THAT(check("init"), ends_as("no fail", "if /linuxrc is the init"));
  subject_.init_is_optional = true;
  EXPECT_THAT(check("init"), ends_as("no warn", "there is no /init"));
  subject_.is_initrd = false;
  EXPECT_EQ(check("init"), "none skip: there is no /init, and none was asked for");
  subject_.init = "/linuxrc";
  EXPECT_EQ(check("init"), "yes pass: /linuxrc is a static x86_64 program");
}

TEST_F(StartupChecks, InitMustBeSomethingThatTheKernelRuns) {
  subject_.arch = Arch::x86_64;
  put("/bin/sh", program_saying(""));
  const auto runnable = [](const Bytes& data) { return Entry::file(data, 0755); };
  const std::vector<std::pair<Entry, std::string>> cases{
      {Entry::file(program_saying(""), 0644), "/init has mode 0644"},
      {Entry::symlink("gone"), "/init does not resolve: /gone does not exist"},
      {runnable(program_saying("").slice(0, 0x1004)), "/init is cut short"},
      {runnable(build_elf({.type = ET_REL})), "an object or debug file"},
      {runnable(build_elf({.soname = "liba.so"})), "a shared library"},
      {runnable(program_saying("", EM_AARCH64)), "is for aarch64, but the image is for x86_64"},
      {runnable(linked_program({})), "needs /lib64/ld-linux-x86-64.so.2"},
      {runnable(Bytes("echo")), "neither ELF nor a `#!` script: it looks like text"},
      {runnable(Bytes("\xEF\xBB\xBF#!/bin/sh\n")), "without the byte-order mark"},
      {runnable(Bytes("#!/bin/sh\r\n")), "carriage return"},
      {runnable(Bytes("#!/bin/bash\n")), "/init is a script, and /bin/bash does not exist"},
      {runnable(Bytes("#!/init\n")), "without end"}};
  for (const auto& [init, saying] : cases) {
    put("/init", init);
    EXPECT_THAT(check("init"), ends_as("no fail", saying));
  }
}

TEST_F(StartupChecks, TheKernelMustKnowInitsFormatWithoutAModule) {
  put("/bin/sh", program_saying(""));
  put_text("/init", "#! /bin/sh -e\n");
  configure("MMU BINFMT_ELF BINFMT_SCRIPT");
  EXPECT_EQ(check("init"), "yes pass: /init is a script, and its interpreter is there");
  configure("MMU BINFMT_ELF BINFMT_SCRIPT=m");
  EXPECT_THAT(check("init"), ends_as("no fail", "set CONFIG_BINFMT_SCRIPT=y"));
  configure("MMU");
  subject_.init = "/bin/sh";
  EXPECT_THAT(check("init"), ends_as("no fail", "set CONFIG_BINFMT_ELF=y"));
  EXPECT_THAT(check("programs"), ends_as("no fail", "cannot run ELF programs"));
}

TEST_F(StartupChecks, InitCannotUseOriginBeforeProcIsMounted) {
  put("/lib64/ld-linux-x86-64.so.2", build_elf({.soname = "ld-linux-x86-64.so.2"}));
  put("/opt/liba.so", build_elf({.soname = "liba.so"}));
  put("/init", linked_program({"liba.so"}, "$ORIGIN/opt"));
  EXPECT_THAT(check("init"), ends_as("no fail", "through $ORIGIN"));
  put("/init", linked_program({"liba.so"}, "/opt"));
  EXPECT_EQ(check("init"), "yes pass: /init is a dynamic x86_64 program");
}

TEST_F(StartupChecks, OpenhclsInitIsHeldToWhatItOpens) {
  subject_.init = kOpenhclInit;
  put(kOpenhclInit, program_saying("another program of that name"));
  EXPECT_THAT(check("init"), ends_as("yes pass", ""));
  put(kOpenhclInit, program_saying("failed to open /dev/kmsg failed to load modules: "));
  put_text("/proc", "");
  for (const char* saying : {"the device /dev/ttyprintk", "the dir /lib/modules", "/proc is a file",
                             "cannot start /bin/openvmm_hcl"}) {
    EXPECT_THAT(check("init"), ends_as("no fail", saying));
  }
  remove("/proc");
  for (const char* node : {"/dev/null", "/dev/kmsg", "/dev/ttyprintk"}) {
    put(node, parse_device("c", "1", "3"));
  }
  put("/lib/modules", Entry::dir());
  put("/bin/openvmm_hcl", program_saying(""));
  EXPECT_THAT(check("init"), ends_as("yes pass", ""));
}

TEST_F(StartupChecks, ScriptsNeedTheirInterpreters) {
  put_text("/not-executable", "#!/bin/gone\n", 0644);
  EXPECT_EQ(check("scripts"), "yes pass: there are no scripts");
  put_text("/usr/share/example", "#!/bin/gone\n");
  EXPECT_THAT(check("scripts"), ends_as("no warn", "/usr/share/example is a script"));
  remove("/usr/share");
  put("/usr/bin/env", program_saying(""));
  put_text("/run.py", "#!/usr/bin/env python3\n");
  EXPECT_THAT(check("scripts"), ends_as("no fail", "env will look for `python3`"));
  put("/usr/bin/python3", program_saying(""));
  EXPECT_EQ(check("scripts"), "yes pass: 1 script has its interpreter");
  configure("");
  EXPECT_THAT(check("scripts"), ends_as("no warn", "cannot run `#!` scripts: /run.py"));
}

TEST_F(StartupChecks, TheConsoleMustBeACharacterDevice) {
  put("/dev/console", parse_device("c", "5", "1"));
  EXPECT_EQ(check("console"), "yes pass: /dev/console is a character device");
  put("/dev/console", parse_device("c", "4", "64"));
  EXPECT_THAT(check("console"), ends_as("no fail", "not device 5,1"));
  link("/dev/console", "ttyS0");
  EXPECT_THAT(check("console"), ends_as("no fail", "/dev/ttyS0 does not exist"));
  put("/dev/ttyS0", parse_device("c", "4", "64"));
  EXPECT_THAT(check("console"), ends_as("yes pass", ""));
  subject_.is_initrd = false;
  EXPECT_EQ(check("console"), "none skip: this is not an initrd");
}

TEST_F(StartupChecks, OnlyItsConfigSaysThatTheKernelBringsAConsole) {
  EXPECT_THAT(check("console"), ends_as("unknown skip", "left to the kernel"));
  configure("", false);
  EXPECT_THAT(check("console"), ends_as("unknown skip", "left to the kernel"));
  configure("INITRAMFS_SOURCE=\"own.cpio\"");
  EXPECT_THAT(check("console"), ends_as("unknown warn", "is not the default one"));
  configure("INITRAMFS_SOURCE=\"\"");
  EXPECT_EQ(check("console"), "yes pass: the kernel's built-in archive brings /dev/console");
}

TEST_F(StartupChecks, ProgramsMustBeWholeAndOfTheCommonestArchitecture) {
  put("/a", program_saying("", EM_AARCH64));
  put("/b", program_saying("", EM_AARCH64));
  put("/data", program_saying(""), 0644);
  put("/lib/firmware/blob", program_saying("").slice(0, 40));
  EXPECT_EQ(check("programs"), "yes pass: 2 programs for aarch64");
  put("/cut", program_saying("").slice(0, 40), 0644);
  EXPECT_THAT(check("programs"), ends_as("no warn", "/cut is an ELF file that is cut short"));
  put("/c", Entry::file(program_saying("", EM_RISCV), 0755, {"m.yaml", 7}));
  EXPECT_THAT(check("programs"),
              testing::StartsWith("no fail: /c (m.yaml:7) is for riscv64, but the image is for "
                                  "aarch64\n"));
}

TEST_F(StartupChecks, LibrariesAndTheirVersionsMustBeFound) {
  EXPECT_EQ(check("libraries"), "yes pass: no program is dynamic");
  put("/app", build_elf({.interpreter = "/lib64/ld-linux-x86-64.so.2",
                         .needed = {"liba.so"},
                         .runpath = "/opt",
                         .versions_needed = {{"liba.so", "A_2"}}}));
  EXPECT_THAT(check("libraries"), ends_as("no fail", "/app needs the interpreter /lib64/ld-linux"));
  put("/lib64/ld-linux-x86-64.so.2", build_elf({.soname = "ld-linux-x86-64.so.2"}));
  EXPECT_THAT(check("libraries"), ends_as("no fail", "/app needs liba.so, which is not in /opt"));
  put("/opt/liba.so", build_elf({.soname = "liba.so", .versions_defined = {"A_1"}}));
  EXPECT_THAT(check("libraries"), ends_as("no fail", "A_2"));
  put("/opt/liba.so", build_elf({.soname = "liba.so", .versions_defined = {"A_1", "A_2"}}));
  EXPECT_EQ(check("libraries"), "yes pass: 1 dynamic program and 2 libraries resolve");
  put("/plugin.so", build_elf({.soname = "plugin.so", .needed = {"liba.so", "libb.so"}}));
  EXPECT_THAT(check("libraries"), ends_as("no warn", "opened with dlopen: it needs libb.so"));
}

TEST_F(StartupChecks, ADanglingLinkFailsOnlyIfSomethingNeedsIt) {
  link("/etc/mtab", "/proc/mounts");
  link("/bin/late", "/run/made-at-boot");
  EXPECT_EQ(check("links"), "yes pass: of 2 symlinks, none that is needed dangles");
  link("/loop", "loop");
  EXPECT_THAT(check("links"), ends_as("no warn", "form a loop"));
  link("/bin/sh", "dash");
  EXPECT_THAT(check("links"), ends_as("no warn", "the link /bin/sh leads nowhere"));
  put_text("/script", "#!/bin/sh\n");
  EXPECT_THAT(check("links"), ends_as("no fail", "/bin/dash does not exist, and /script needs it"));
  put("/app", linked_program({}));
  link("/lib64/ld-linux-x86-64.so.2", "gone");
  EXPECT_THAT(check("links"), ends_as("no fail", "and /app needs it"));
}

}  // namespace
}  // namespace pack::test
