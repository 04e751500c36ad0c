#include "assemble/workbench.h"
#include "base/hash.h"
#include "formats/image/layering.h"

namespace pack::assemble {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class AssembleContents : public Workbench {
 protected:
  static void put_layer(const fetch::StagedFiles& files) {
    Tree tree;
    for (const auto& [path, text] : files) lay(tree, ImagePath(path), Entry::file(Bytes(text)));
    put({{"layer", initrd_of(tree)}});
  }
};

TEST_F(AssembleContents, EachKindGetsItsDefaultsOrWhatIsGiven) {
  put({{"data/x", "x"}, {"app", static_program()}});
  const Tree tree = resolved(R"(contents:
  - {file: /text, text: hi}
  - {program: /app, from: app, uid: 3}
  - {dir: /tmp, mode: 1777}
  - {node: /null, device: c 1 3}
  - {node: /sda, device: b 8 0}
  - {node: /pipe, device: p, mode: 600}
  - {node: /socket, device: s}
  - {symlink: /link, to: text, gid: 4}
  - {tree: /opt, from: data, mode: 700, uid: 5}
)")
                        .tree;
  const std::map<std::string, std::string> expected{
      {"text", "file 0644 0:0"},     {"app", "file 0755 3:0"},     {"tmp", "dir 1777 0:0"},
      {"null", "char 0666 0:0"},     {"sda", "block 0660 0:0"},    {"pipe", "fifo 0600 0:0"},
      {"socket", "socket 0666 0:0"}, {"link", "symlink 0777 0:4"}, {"opt", "dir 0700 5:0"}};
  for (const auto& [path, text] : expected) {
    const Entry entry = tree.load(ImagePath(path));
    EXPECT_EQ(
        fmt::format("{} {} {}:{}", to_string(entry.type), entry.octal_mode(), entry.uid, entry.gid),
        text);
  }
  EXPECT_EQ(tree.load(ImagePath("opt/x")).uid, 5U);
  EXPECT_EQ(tree.load(ImagePath("opt/x")).origin.str(), "m.yaml:11");
}

TEST_F(AssembleContents, LaterEntriesWinAndSurprisesWarn) {
  put({{"over.tar", fetch::tarball_of({{"a", "old"}, {"d/x", ""}, {"doc/deep/y.md", ""}})}});
  const Tree tree = resolved(R"(contents:
  - overlay: over.tar
  - {file: /a, text: new}
  - {file: /d, text: ""}
  - remove: /**/*.md
  - remove: /absent
)")
                        .tree;
  EXPECT_THAT(outline(tree), ElementsAre("/a", "/d", "/doc/", "/doc/deep/"));
  EXPECT_EQ(text_in(tree, "a"), "new");
  EXPECT_THAT(tree.load(ImagePath("a")).replaced, ElementsAre(Origin{"m.yaml", 3}));
  EXPECT_THAT(logged("replaced"), StartsWith("m.yaml:5: /d was a directory"));
  EXPECT_EQ(logged("nothing-removed"), "m.yaml:7: nothing matches `remove: /absent`");
}

TEST_F(AssembleContents, ProgramWithNoSourceIsThatOfTheImageElseOfTheSysroot) {
  put({{"root/bin/a", static_program("000a")},
       {"root/bin/b", static_program("000b")},
       {"own", static_program("000c")}});
  const Tree tree = resolved(R"(contents:
  - {file: /bin/b, from: own}
  - {symlink: /alias, to: bin/b}
  - program: /bin/a
  - program: /alias
)")
                        .tree;
  EXPECT_THAT(outline(tree), ElementsAre("/alias -> bin/b", "/bin/a", "/bin/b"));
  EXPECT_EQ(text_in(tree, "/bin/a"), static_program("000a"));
  EXPECT_EQ(text_in(tree, "/bin/b"), static_program("000c"));
}

TEST_F(AssembleContents, WhatIsNoProgramForTheImageIsRefused) {
  put({{"script", "#!/bin/sh\n"},
       {"object", elf({.type = ET_REL})},
       {"cut", static_program().substr(0, 200)},
       {"arm", elf({.type = ET_EXEC, .machine = EM_AARCH64})}});
  const fetch::StagedFiles cases{
      {"", "missing-from-sysroot m.yaml:2: /a is neither in the image nor in the sysroot"},
      {"from: script", "not-a-program m.yaml:2: script is not an ELF program"},
      {"from: object",
       "not-a-program m.yaml:2: object is not an ELF program: it looks like an object"},
      {"from: cut", "damaged-elf m.yaml:2: cut is cut short"},
      {"from: arm", "wrong-arch m.yaml:2: arm is for aarch64, but the image is for x86_64"}};
  for (const auto& [from, message] : cases) {
    EXPECT_THAT(refusal("contents: [{program: /a, " + from + "}]"), StartsWith(message));
  }
}

TEST_F(AssembleContents, LayerFollowsASymlinkOrReplacesItAsTheKernelWould) {
  put_layer({{"bin/tool", "t"}});
  const std::string before = "contents:\n- dir: /usr/bin\n- {symlink: /bin, to: usr/bin}\n";
  EXPECT_THAT(outline(resolved(before + "- layer: layer").tree),
              ElementsAre("/bin -> usr/bin", "/usr/bin/", "/usr/bin/tool"));
  const Tree appended = resolved(before + "- {layer: layer, merge: kernel}").tree;
  const Entry bin = appended.load(ImagePath("bin"));
  EXPECT_TRUE(bin.is_dir());
  EXPECT_EQ(bin.origin.line, 5);
  EXPECT_THAT(bin.replaced, ElementsAre(Origin{"m.yaml", 4}));
  EXPECT_TRUE(appended.load(ImagePath("bin/tool")).is_verbatim);
}

TEST_F(AssembleContents, SymlinkOnThePathToInitOutlivesTheRulesOfTheKernel) {
  put_layer({{"bin/tool", "t"}});
  put({{"list", "dir /bin 755 0 0\n"}});
  const Tree tree = resolved(R"(init: /bin/init
contents:
  - {file: /usr/bin/init, text: i}
  - {symlink: /bin, to: usr/bin}
  - {layer: layer, merge: kernel}
  - {rootfs-config: list, merge: kernel}
)")
                        .tree;
  EXPECT_EQ(text_in(tree, "/bin/init"), "i");
  EXPECT_EQ(text_in(tree, "/usr/bin/tool"), "t");
  EXPECT_THAT(log.messages("symlink-kept"),
              ElementsAre(StartsWith("m.yaml:6"), StartsWith("list:1: /bin stays")));
}

TEST_F(AssembleContents, AppendedLayerWritesThroughHardLinks) {
  put_layer({{"a", "new"}});
  put({{"list", "file /a old 644 0 0 /b\n"}, {"old", "old"}});
  const Tree tree =
      resolved("contents: [rootfs-config: list,\n {layer: layer, merge: kernel}]").tree;
  EXPECT_EQ(text_in(tree, "b"), "new");
  EXPECT_THAT(logged("hard-links-changed"),
              AllOf(StartsWith("m.yaml:3"), HasSubstr("change with it: /b\n")));
}

TEST_F(AssembleContents, LayerThatIsCutShortIsRefused) {
  put_layer({{"a", std::string(1000, 'a')}});
  put({{"cut", text_of("layer").substr(0, 500)}});
  EXPECT_THAT(refusal("contents: [layer: cut]"),
              StartsWith("unpack m.yaml:2: cut does not unpack whole"));
}

TEST_F(AssembleContents, ListUnderTheRulesOfTheKernelKeepsAFullDirectory) {
  const std::string full = "dir /d 755 0 0\npipe /d/p 600 0 0\n";
  const std::string body = "contents: [{rootfs-config: list, merge: kernel}]";
  put({{"list", full + "slink /d e 777 0 0\nslink /l d 777 0 0\ndir /l 755 0 0\n"}});
  EXPECT_THAT(outline(resolved(body).tree), ElementsAre("/d/", "/d/p", "/l/"));
  EXPECT_THAT(logged("symlink-skipped"), StartsWith("list:3: the symlink /d is skipped"));
  put({{"list", full + "file /d list 644 0 0\n"}});
  EXPECT_THAT(refusal(body), StartsWith("path-clash list:3: /d is a directory with contents"));
}

class AssembleModules : public Workbench {
 protected:
  static std::string module(const std::string& name, const std::string& field) {
    const std::string info = join({"name=" + name, "vermagic=6.1.0 SMP", field, ""}, {"\0", 1});
    return elf({.type = ET_REL, .build_id = to_hex(name), .sections = {{".modinfo", info}}});
  }

  AssembleModules() {
    put({{"k/lib/modules/6.1.0/kernel/disk.ko", module("disk", "depends=ring")},
         {"k/lib/modules/6.1.0/kernel/ring.ko", module("ring", "depends=")},
         {"k/lib/modules/6.1.0/kernel/wifi.ko", module("wifi", "firmware=chip/a.bin")}});
  }
};

TEST_F(AssembleModules, OrderedLayoutNumbersThemInTheOrderOfLoading) {
  const Tree tree =
      resolved("kernel: {module-tree: k, modules: disk, module-layout: ordered}").tree;
  EXPECT_THAT(outline(tree), ElementsAre("/lib/modules/000/ring.ko", "/lib/modules/001/disk.ko"));
  EXPECT_EQ(tree.follow("/lib/modules/000/ring.ko")->reason, "needed by module disk");
}

TEST_F(AssembleModules, IndexIsMadeForExactlyTheChosenOnes) {
  programs["depmod"] = [](const Command& command) {
    const fs::path home = fs::path(command.argv.at(2)) / "lib/modules" / command.argv.back();
    write_file(home / "modules.dep", join(list_directory(home / "kernel"), " "));
    return Outcome();
  };
  const Tree tree = resolved("kernel: {module-tree: k, modules: disk}").tree;
  EXPECT_EQ(text_in(tree, "/lib/modules/6.1.0/modules.dep"), "disk.ko ring.ko");
  EXPECT_EQ(text_in(tree, "/lib/modules/6.1.0/modules.order"), "kernel/disk.ko\nkernel/ring.ko\n");
  EXPECT_EQ(text_in(tree, "/etc/modules-load.d/pack.conf"), "ring\ndisk\n");
}

TEST_F(AssembleModules, FirmwareComesFromTheNamedSourcesBeforeTheSysroot) {
  const std::string kernel = "kernel: {module-tree: k, modules: wifi, module-layout: ordered";
  const auto firmware = [&](const std::string& more) {
    return text_in(resolved(kernel + more + "}").tree, "/lib/firmware/chip/a.bin");
  };
  EXPECT_EQ(firmware(""), "(no such file)");
  EXPECT_THAT(logged("missing-firmware"),
              StartsWith("m.yaml:2: module wifi names firmware that was not found: chip/a.bin"));
  put({{"root/usr/lib/firmware/chip/a.bin", "sysroot"},
       {"fw/chip/a.bin.zst", compress({Codec::zstd, 1}, "named")}});
  EXPECT_EQ(firmware(""), "sysroot");
  EXPECT_EQ(firmware(", firmware: fw"), "named");
}

TEST_F(AssembleModules, TheyNeedASourceThatHasThem) {
  EXPECT_THAT(refusal("kernel: {modules: disk}"),
              StartsWith("missing-module m.yaml:2: there is nowhere"));
  EXPECT_THAT(refusal("kernel:\n  module-tree: k\n  modules: dusk"),
              AllOf(StartsWith("missing-module m.yaml:4"), HasSubstr("did you mean `disk`?")));
}

}  // namespace
}  // namespace pack::assemble
