// What passes a first look, and fails in the guest.

#include "verify/checked_image.h"

namespace pack::test {
namespace {

using namespace std::string_literals;

class Agreement : public CheckedImage {
 protected:
  void put_module(const std::string& name, const std::string& features, char layout_version = 1) {
    const std::string info = "name=" + name + "\0vermagic=6.1.0 "s + features + '\0';
    std::string versions = std::string(8, '\0').replace(0, 1, 1, layout_version) + "module_layout";
    versions.resize(64);
    put("/lib/modules/6.1.0/" + name + ".ko",
        build_elf({.type = ET_REL, .sections = {{".modinfo", info}, {"__versions", versions}}}),
        0644);
    kernel_.release = "6.1.0";
    subject_.kernel = &kernel_;
  }
};

TEST_F(Agreement, EnvMustFindItsProgram) {
  put("/usr/bin/env", program_saying(""));
  put("/bin/sh", program_saying(""));
  put("/sbin/rc", program_saying(""));
  put("/usr/local/bin/own", program_saying(""));
  for (const auto& [line, status] : {std::pair("sh", "yes pass"),
                                     {"-S sh -e", "yes pass"},
                                     {"-S -u A B=1 sh", "yes pass"},
                                     {"bash", "no fail"},
                                     {"sh -e", "no fail"},
                                     {"sh\r", "no fail"},
                                     {"-S bash -e", "no fail"},
                                     {"-i sh", "no fail"},
                                     {"--split-string=sh -e", "yes pass"},
                                     {"--split-string=bash", "no fail"},
                                     {"-iS A='b c' \"sh\"", "yes pass"},
                                     {"-S 'bash'", "no fail"},
                                     {"-S PATH=/sbin rc", "yes pass"},
                                     {"-S PATH=/sbin sh", "no fail"},
                                     {"own", "no fail"},
                                     {"rc", "no fail"}}) {
    put_text("/init", "#!/usr/bin/env "s + line + "\n");
    EXPECT_THAT(check("init"), ends_as(status, "")) << line;
  }
}

TEST_F(Agreement, AModuleOfPythonIsNoScript) {
  put_text("/usr/lib/python3.11/cgi.py", "#! /usr/local/bin/python\n");
  EXPECT_THAT(check("scripts"), ends_as("yes pass", ""));
  put_text("/usr/lib/python-app/start.py", "#! /usr/local/bin/python\n");
  EXPECT_THAT(check("scripts"), ends_as("no fail", "start.py"));
}

TEST_F(Agreement, AProgramMustFitTheKernelsPages) {
  std::string program(program_saying("", EM_AARCH64).view());
  // As a linker for pages of 4 KiB may place it.
  const auto header = load_le<Elf64_Ehdr>(program, 0);
  for (size_t i = 0; i < header.e_phnum; ++i)
    program[header.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_vaddr) + 1] += 0x10;
  put_text("/init", program);
  subject_.arch = Arch::aarch64;
  configure("BINFMT_ELF ARM64_4K_PAGES");
  EXPECT_THAT(check("init"), ends_as("yes pass", ""));
  configure("BINFMT_ELF ARM64_64K_PAGES");
  EXPECT_THAT(check("init"), ends_as("no fail", "max-page-size=65536"));
}

TEST_F(Agreement, AModuleMustBeOfTheSameConfig) {
  configure("MODULES SMP PREEMPT_BUILD");
  put_module("a", "SMP preempt ");
  EXPECT_THAT(check("modules"), ends_as("yes pass", ""));
  put_module("a", "SMP ");
  EXPECT_THAT(check("modules"), ends_as("no fail", "another config"));
}

TEST_F(Agreement, ModulesMustAgreeOnTheVersionsOfSymbols) {
  put_module("a", "SMP", 2);
  put_module("b", "SMP");
  put_module("c", "SMP");
  EXPECT_THAT(check("modules"),
              ends_as("no fail", "a.ko was built for other versions of the symbols module_layout"));
}

TEST_F(Agreement, LockdownAndTheCommandLineEnforceSignatures) {
  put_module("a", "SMP");
  for (const char* options : {"MODULES LOCK_DOWN_KERNEL_FORCE_INTEGRITY",
                              "MODULES MODULE_SIG CMDLINE=\"module.sig_enforce=1\""}) {
    configure(options);
    EXPECT_THAT(check("modules"), ends_as("no fail", "not signed")) << options;
  }
}

TEST_F(Agreement, ModprobeFindsOnlyWhatTheIndexHas) {
  put_module("a", "SMP");
  put_text("/lib/modules/6.1.0/modules.dep", "b.ko:\n");
  EXPECT_THAT(check("modules"),
              ends_as("no fail", "a.ko is not in /lib/modules/6.1.0/modules.dep"));
  put_text("/lib/modules/6.1.0/modules.dep", "a.ko:\nb.ko:\n");
  EXPECT_THAT(check("modules"), ends_as("yes pass", ""));
  put_text("/etc/modules-load.d/b.conf", "b");
  EXPECT_THAT(check("modules"), ends_as("no fail", "b is loaded at boot"));
  put_text("/etc/modules-load.d/b.conf", "a\ninner\nfs-ext4\nmd5");
  put_text("/lib/modules/6.1.0/modules.builtin", "kernel/inner.ko\n");
  put_text("/lib/modules/6.1.0/modules.alias", "alias fs-ext? a\n");
  EXPECT_THAT(check("modules"), ends_as("no fail", "md5 is loaded at boot, but"));
  put_text("/lib/modules/6.1.0/modules.builtin.modinfo", "crypto.alias=md5\0"s);
  EXPECT_THAT(check("modules"), ends_as("yes pass", ""));
  put_text("/lib/modules/6.1.0/modules.dep.bin", "b.ko:");
  EXPECT_THAT(check("modules"), ends_as("no fail", "modules.dep.bin"));
  remove("/etc/modules-load.d/b.conf");
  put_text("/lib/modules/6.1.0/modules.dep", "a.ko.xz:\n");
  EXPECT_THAT(check("modules"), ends_as("no fail", "lists it as a.ko.xz"));
}

}  // namespace
}  // namespace pack::test
