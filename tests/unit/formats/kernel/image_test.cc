#include "formats/kernel/image.h"

#include <gmock/gmock.h>

#include "formats/archive/codec.h"
#include "formats/image/layering.h"
#include "formats/kernel/boot_files.h"
#include "formats/kernel/command_line.h"
#include "formats/kernel/kernel.h"
#include "formats/kernel/module_tree.h"
#include "formats/kernel/package_layout.h"
#include "formats/kernel/placement.h"
#include "support/diagnostics.h"
#include "support/elf_builder.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kKernelId(40, 'a');

// A vDSO, the two banners and the config.
std::string kernel_data(uint16_t machine) {
  const Bytes vdso = test::build_elf(
      {.machine = machine, .soname = "linux-vdso.so.1", .build_id = std::string(40, 'b')});
  return std::string(vdso.view()) +
         "Linux version %s (%s)\0Linux version 6.1.0 (a@b) # SMP\n\0"
         "Linux version 6.1.0 (a@b) #7 SMP\n\0IKCFG_ST"s +
         compress({Codec::gzip}, "CONFIG_SMP=y\n") + "IKCFG_ED";
}

Bytes small_vmlinux(const std::string& id = kKernelId, const std::string& first_code = "1234") {
  return test::build_elf(
      {.type = ET_EXEC,
       .build_id = id,
       .functions = {{"_stext", first_code}, {"start_kernel"}, {"_etext"}},
       .sections = {{".rodata", kernel_data(EM_X86_64), SHT_PROGBITS, SHF_ALLOC}}});
}

std::string small_bzimage(const std::string& payload) {
  std::string file(0x248, '\0');
  file[0x1f1] = 1;
  file[0x236] = 1;
  // The payload's offset and size, two words, where it unpacks itself, and how much it takes there.
  append_le(file, std::array<uint32_t, 7>{16, static_cast<uint32_t>(payload.size()), 0, 0,
                                          0x1000000, 0, 0x2000000});
  file.resize(1024 + 16);
  return file.replace(0x202, 4, "HdrS") + payload + "more code";
}

std::string small_arm64_image() {
  std::string file(0x38, '\0');
  return file + "ARM\x64\0\0\0\0"s + kernel_data(EM_AARCH64) +
         test::elf_note("", "GNU", NT_GNU_BUILD_ID, std::string(20, '\xaa')).data;
}

TEST(KernelImage, SaysTheSameInEveryWrapping) {
  const std::string packed = compress({Codec::gzip}, small_arm64_image());
  std::string efi = "MZ\0\0zimg"s;
  append_le(efi, std::array<uint32_t, 2>{16, static_cast<uint32_t>(packed.size())});
  for (const auto& [file, arch] :
       {std::pair(std::string(small_vmlinux().view()), Arch::x86_64),
        {small_bzimage(compress({Codec::zstd}, small_vmlinux().view())), Arch::x86_64},
        {small_arm64_image(), Arch::aarch64},
        {packed, Arch::aarch64},
        {efi + packed, Arch::aarch64}}) {
    const KernelImage image = KernelImage::read(Bytes(file), "k");
    EXPECT_EQ(image.arch, arch);
    EXPECT_EQ(image.banner, "Linux version 6.1.0 (a@b) #7 SMP");
    EXPECT_EQ(image.release, "6.1.0");
    EXPECT_EQ(image.build_id, kKernelId);
    ASSERT_EQ(image.vdsos.size(), 1U);
    EXPECT_FALSE(ElfFile::open(image.vdsos[0])->has_trailer());
    EXPECT_EQ(kernel_of(image).config->support("SMP"), Support::yes);
  }
}

TEST(KernelImage, ClaimsNothingThatItCannotTell) {
  const std::string second_id = test::elf_note("", "GNU", 3, std::string(20, 'c')).data;
  EXPECT_EQ(KernelImage::read(Bytes(small_arm64_image() + second_id), "k").build_id, "");
  const KernelImage lzo = KernelImage::read(Bytes(small_bzimage("\x89LZO")), "k");
  EXPECT_EQ(lzo.arch, Arch::x86_64);
  EXPECT_EQ(lzo.release, "");
}

TEST(KernelImage, RefusesWhatWouldNotBoot) {
  const auto said = [](const Bytes& file) {
    const Diagnostic found = test::thrown_by([&] { KernelImage::read(file, "k"); });
    return found.id + ": " + found.cause;
  };
  EXPECT_THAT(said(Bytes("070701")), HasSubstr("kernel: it looks like a cpio archive"));
  EXPECT_EQ(said(small_vmlinux().slice(0, 5000)), "damaged-elf: k is cut short");
  EXPECT_THAT(said(test::build_elf({.interpreter = "/ld.so"})), HasSubstr("an ordinary program"));
  EXPECT_THAT(said(test::build_elf({.debug_only = true})), HasSubstr("a debug file"));
}

TEST(KernelNames, AreTakenOnlyFromTheSameKernel) {
  Kernel kernel = kernel_of(KernelImage::read(small_vmlinux(), "k"));
  const auto refusal = [&](const Bytes& file) {
    return test::thrown_by([&] { take_kernel_symbols(kernel, file, "f"); }).cause;
  };
  EXPECT_FALSE(take_kernel_symbols(kernel, Bytes("no names\n"), "f"));
  EXPECT_EQ(refusal(small_vmlinux("1234")),
            "f has build id 1234, but the kernel image has " + kKernelId);
  ASSERT_TRUE(take_kernel_symbols(kernel, small_vmlinux(), "f"));
  EXPECT_EQ(refusal(small_vmlinux(kKernelId, "12345")),
            "f is not of this kernel: the two disagree on where start_kernel is");

  // The names of one boot move back to where the kernel was linked.
  const Bytes dump("901000 T _stext\n901004 T start_kernel\n901008 t local\n901014 T _etext\n");
  ASSERT_TRUE(take_kernel_symbols(kernel, dump, "kallsyms"));
  EXPECT_EQ(kernel.symbols.address_of("local"), 0x401008U);
}

TEST(KernelPlacement, FollowsTheHeaders) {
  const Placement elf =
      Placement::of(test::build_elf({.type = ET_EXEC,
                                     .functions = {{"f", "code"}},
                                     .unwind = test::ElfSpec::Unwind::none,
                                     .sections = {{".data", "data", SHT_PROGBITS, SHF_ALLOC}}}));
  EXPECT_EQ(elf.start(), 0x400000U);
  EXPECT_EQ(elf.entry, 0x401000U);
  EXPECT_EQ(elf.loaded_size(), 0x3000U);
  EXPECT_EQ(elf.flatten().slice(0x1000).view(), "code" + std::string(0xffc, '\0') + "data");

  const Placement bzimage = Placement::of(Bytes(small_bzimage("")));
  EXPECT_EQ(bzimage.start(), 16 * kMiB);
  EXPECT_EQ(bzimage.end(), 48 * kMiB);
  const Placement spread{{{0, 1, {}}, {2 * kGiB, 1, {}}}};
  EXPECT_EQ(test::thrown_by([&] { spread.flatten(); }).id, "damaged-elf");
}

TEST(KernelCommandLine, IsReadAsTheKernelReadsIt) {
  const std::string line = "a=1  \"b=x y\" a=\"2 3\" -- a=4";
  EXPECT_THAT(command_line_words(line), ElementsAre("a=1", "\"b=x y\"", "a=\"2 3\"", "--", "a=4"));
  EXPECT_EQ(parameter_value(line, "a"), "2 3");
  EXPECT_EQ(parameter_value(line, "b"), "x y");
  EXPECT_EQ(parameter_value(line, "c"), std::nullopt);
}

TEST(KernelModuleList, NeedsRealAddresses) {
  const TempDir folder;
  const auto read = [&](const std::string& text) {
    write_file(folder / "modules", text);
    return read_module_list(folder / "modules");
  };
  const ListedModule module = read("\nblk 32768 0 - Live 0xffffffffc0401000 (E)\r\n").at(0);
  EXPECT_EQ(std::tuple(module.name, module.start, module.size),
            std::tuple("blk"s, 0xffffffffc0401000, uint64_t{32768}));
  EXPECT_EQ(test::thrown_by([&] { read("blk 1 0 - Live 0x0000\n"); }).id, "no-kernel-addresses");
  const Diagnostic other = test::thrown_by([&] { read("\nModule Size Used by\n"); });
  EXPECT_EQ(other.id, "bad-module-list");
  EXPECT_EQ(other.place.line, 2);
}

class KernelModules : public testing::Test {
 protected:
  void add_file(const std::string& path, const std::string& data) {
    lay(tree, ImagePath("/lib/modules/6.1/" + path), Entry::file(Bytes(data)));
  }
  // The fields of .modinfo have semicolons between them.
  void add(const std::string& path, const std::string& fields = "") {
    const std::string info = replace_all("vermagic=6.1 SMP;" + fields, ";", "\0"s);
    const Bytes module = test::build_elf({.type = ET_REL, .sections = {{".modinfo", info}}});
    add_file(path, compress({path.ends_with(".gz") ? Codec::gzip : Codec::none}, module.view()));
  }

  std::vector<Module> closure(const std::string& request) const {
    return ModuleTree(tree, ImagePath("/lib/modules/6.1"), ModprobeRules::read(tree))
        .closure({{request, {"m", 4}}});
  }
  Strings paths_for(const std::string& request) const {
    Strings paths;
    for (const Module& module : closure(request)) paths.push_back(module.path);
    return paths;
  }

  Tree tree;
};

TEST_F(KernelModules, ComeAfterWhatTheyNeed) {
  add("block/virtio-blk.ko.gz", "depends=ring,core;softdep=pre: crc gone post: late;firmware=f");
  add("ring.ko", "depends=");
  add("crc32.ko", "alias=crc");
  add("late.ko");
  add("unused.ko");
  add_file("modules.builtin", "kernel/core.ko\n");
  EXPECT_THAT(paths_for("virtio_blk"),
              ElementsAre("ring.ko", "crc32.ko", "block/virtio-blk.ko", "late.ko"));
  const std::vector<Module> modules = closure("virtio-blk.ko");
  EXPECT_EQ(modules.at(0).reason, "needed by module virtio_blk");
  EXPECT_EQ(modules.at(1).reason, "wanted by module virtio_blk");
  EXPECT_EQ(modules.at(2).info.release, "6.1");
  EXPECT_THAT(modules.at(2).info.firmware, ElementsAre("f"));
  EXPECT_TRUE(has_elf_magic(modules.at(2).data));
}

TEST_F(KernelModules, ASoftDependencyNeverGoesBeforeWhatItNeeds) {
  add("a.ko", "softdep=pre: b");
  add("b.ko", "depends=a");
  EXPECT_THAT(paths_for("a"), ElementsAre("a.ko", "b.ko"));
}

TEST_F(KernelModules, TheIndexChoosesAndElseDepmodsRules) {
  add("kernel/nic.ko");
  add("store/real");
  add("vendor/nic.ko");
  lay(tree, ImagePath("/lib/modules/6.1/updates/nic.ko"), Entry::symlink("../store/real"));
  lay(tree, ImagePath("/lib/modules/6.1/loop"), Entry::symlink("."));
  EXPECT_THAT(paths_for("nic"), ElementsAre("updates/nic.ko"));
  lay(tree, ImagePath("/etc/depmod.d/a.conf"), Entry::file(Bytes("override nic 6.* vendor\n")));
  EXPECT_THAT(paths_for("nic"), ElementsAre("vendor/nic.ko"));
  add_file("modules.dep", "kernel/nic.ko:\n");
  EXPECT_THAT(paths_for("nic"), ElementsAre("kernel/nic.ko"));
}

TEST_F(KernelModules, ALinkThatLeadsNowhereIsNotPassedOver) {
  add("kernel/nic.ko");
  lay(tree, ImagePath("/lib/modules/6.1/updates/nic.ko"), Entry::symlink("/nix/store/nic.ko"));
  EXPECT_EQ(test::thrown_by([&] { closure("nic"); }).id, "missing-module");
}

TEST_F(KernelModules, WeakAndBlacklistedOnesShipButAreNotLoaded) {
  add("free.ko", "alias=pci:1");
  add("phy.ko");
  add("helper.ko");
  add("vendor.ko", "alias=pci:1;weakdep=phy");
  lay(tree, ImagePath("/etc/modprobe.d/a.conf"),
      Entry::file(Bytes("blacklist free\nsoftdep vendor \\\n pre: helper\nalias gpu vendor")));
  lay(tree, ImagePath("/lib/modprobe.d/a.conf"), Entry::file(Bytes("blacklist vendor\n")));
  const auto plan = [&](const std::string& request) {
    Strings names;
    for (const Module& module : closure(request))
      names.push_back(module.is_loaded ? module.name : "(" + module.name + ")");
    return join(names, " ");
  };
  EXPECT_EQ(plan("pci:1"), "helper vendor (free) (phy)");
  EXPECT_EQ(plan("gpu"), "helper vendor (phy)");
  EXPECT_EQ(plan("free"), "free");
  add("bus.ko", "softdep=pre: phy");
  lay(tree, ImagePath("/etc/modprobe.d/b.conf"),
      Entry::file(
          Bytes("softdep b* post: helper\nsoftdep bus pre: free\ninstall vendor /bin/false")));
  EXPECT_EQ(plan("bus"), "bus helper (phy)");
  EXPECT_EQ(plan("gpu"), "(helper) (vendor) (phy)");
}

TEST_F(KernelModules, AnswerToGlobsPathsAndAliases) {
  add("net/e1000.ko", "alias=pci:v8086d[0-9]*");
  add("net/e1000e.ko");
  add("updates/e1000e.ko");
  add("zz/e1000e.ko");
  add(".git/e1000x.ko");
  add_file("modules.builtin", "kernel/fs/ext4.ko\n");
  add_file("modules.builtin.modinfo", "ext4.license=GPL\0ext4.alias=fs-ext3\0"s);
  EXPECT_THAT(paths_for("e1000*"), ElementsAre("net/e1000.ko", "updates/e1000e.ko"));
  EXPECT_THAT(paths_for("net/*"), ElementsAre("net/e1000.ko"));
  EXPECT_THAT(paths_for("pci:v8086d5"), ElementsAre("net/e1000.ko"));
  EXPECT_THAT(paths_for("ext4"), IsEmpty());
  EXPECT_THAT(paths_for("fs-ext3"), IsEmpty());
}

TEST_F(KernelModules, WhatIsMissingOrDamagedIsBlamedOnTheRequest) {
  const auto said = [&](const char* name) {
    return test::thrown_by([&] { closure(name); }).message();
  };
  add("virtio.ko", "depends=ring");
  EXPECT_EQ(said("virtio"), "m:4: module virtio needs ring, which this kernel's modules lack");
  EXPECT_EQ(said("vritio"),
            "m:4: this kernel has no module, alias or built-in driver `vritio`\n"
            "  did you mean `virtio`?");
  add_file("bad.ko", "text");
  EXPECT_EQ(said("bad"), "m:4: /lib/modules/6.1/bad.ko is not a kernel module, or is damaged");
}

TEST_F(KernelModules, AreFoundInAPackageWithTheirDebugFiles) {
  add_file("debug-files/net/hv-net.ko.dbg", "");
  add_file("debug-files/readme", "");
  const std::vector<ImagePath> homes = matches_of(tree, module_places().at(0), EntryType::dir);
  ASSERT_THAT(homes, ElementsAre(ImagePath("/lib/modules/6.1")));
  EXPECT_THAT(packaged_module_debug_files(tree, homes[0]),
              ElementsAre(testing::Pair("hv_net", homes[0] / "debug-files/net/hv-net.ko.dbg")));
  EXPECT_THAT(matches_of(tree, "lib/modules/*/vmlinuz", EntryType::file), IsEmpty());
}

}  // namespace
}  // namespace pack::inline formats
