// What a build must not lose, and must not change unasked.

#include "assemble/workbench.h"
#include "symbols/bundle/replaced.h"

namespace pack::assemble {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(AssembleBuild, ReplacedSymbolsStayInTheCache) {
  run(bootable);
  put({{"app", static_program("bb02")}});
  EXPECT_FALSE(symbols::find_replaced("aa01"));
  run(bootable);
  EXPECT_EQ(symbols::find_replaced("aa01").value().elf.view(), static_program());
  EXPECT_TRUE(symbols::find_replaced("aa01", "out"));
  options.output = "other";
  run(bootable);
  EXPECT_FALSE(symbols::find_replaced("aa01", "other"));
}

TEST_F(AssembleBuild, ADirectoryThatAPowerCutLeftIsBuiltIntoAgain) {
  run(bootable);
  const std::string record = text_of("out/build.json");
  for (const std::string& left : {std::string(), record.substr(0, 900), std::string(99, '\0')}) {
    put({{"out/build.json", left}, {"out/symbols/notes", "mine"}, {"m.lock", ""}});
    put({{"out/kernel", "mine"}, {"out/initrd.cpio.gz.good", "mine"}, {"out/rootfs/a", "mine"}});
    EXPECT_THAT(run(bootable), IsEmpty());
    EXPECT_EQ(text_of("out/build.json"), record);
    for (const char* own : {"symbols/notes", "kernel", "initrd.cpio.gz.good", "rootfs/a"})
      EXPECT_EQ(text_of(fs::path("out") / own), "mine");
  }
  fs::remove("out/build.json");
  EXPECT_THAT(run(bootable), IsEmpty());
}

TEST_F(AssembleBuild, ARootFolderIsExactlyTheManifestsTree) {
  options.format = OutputFormat::dir;
  put({{"tree/caf\xe9\n", "x"}});
  run("contents: [{overlay: tree}]");
  EXPECT_EQ(build_refusal("contents: []"), "");
  EXPECT_THAT(list_directory("out/rootfs"), IsEmpty());
  put({{"out/rootfs/.history", "secret"}});
  EXPECT_THAT(build_refusal("contents: []"), HasSubstr(".history was not written by pack"));
}

TEST_F(AssembleBuild, VarsWinOverTheEnvironmentUnlessTheyAskForIt) {
  for (const char* name : {"FIXED", "OPEN", "OUTSIDE"}) set_variable(name, "env");
  set_variable("UNSET", nullptr);
  run("vars: {FIXED: own, OPEN: '${OPEN:-own}', UNSET: '${UNSET:-own}'}\n"
      "contents: [{dir: '/${FIXED}-${OPEN}-${UNSET}-${OUTSIDE:-own}'}]");
  EXPECT_TRUE(image_in("out/initrd.cpio.gz").walk("/own-env-own-env").found());
  EXPECT_THAT(logged("variable-shadowed"), testing::AllOf(HasSubstr("FIXED has another value"),
                                                          testing::Not(HasSubstr("OPEN"))));
  EXPECT_EQ(json_in("out/build.json")["variables"].dump_line(),
            R"({"OPEN":"environment","OUTSIDE":"environment"})");
}

TEST_F(AssembleBuild, VarsChooseWhatAParentExtends) {
  put({{"parent.yaml", "vars: {KIND: a}\nextends: ['${KIND}.yaml']\n"},
       {"b.yaml", "name: second\ncontents: []\n"},
       {"child.yaml", "version: 1\nvars: {KIND: b}\nextends: [parent.yaml]\n"}});
  EXPECT_EQ(load_manifest("child.yaml", {}).name, "second");
}

TEST_F(AssembleBuild, AnotherOwnerDoesNotInheritSetuid) {
  Tree tree;
  Entry helper = Entry::file(Bytes("x"), 06755);
  helper.uid = 1;
  tree.set(ImagePath("/helper"), helper);
  std::string tarball;
  write_tarball(
      tree, {Codec::none}, 0, [&](std::string_view data) { tarball += data; }, nullptr);
  put({{"a.tar", tarball}});
  EXPECT_EQ(resolved("contents: [{overlay: a.tar, uid: 0}]").tree.follow("/helper")->mode, 02755U);
  EXPECT_EQ(resolved("contents: [{overlay: a.tar}]").tree.follow("/helper")->mode, 06755U);
}

TEST_F(AssembleBuild, FirmwareIsTheCopyThatTheKernelWouldTake) {
  const std::string info =
      replace_all("vermagic=6.1.0 SMP|firmware=a.bin|firmware=x/b_*.bin|", "|", {"\0", 1});
  put({{"mods/nic.ko", elf({.type = ET_REL, .sections = {{".modinfo", info}}})},
       {"fw/a.bin", "old"},
       {"fw/6.1.0/a.bin", "newer"},
       {"fw/updates/a.bin", "newest"},
       {"fw/x/b_1.bin", "one"},
       {"fw/updates/x/b_2.bin.zst", compress({Codec::zstd, 1}, "two")},
       {"fw/x/c.bin", "no"},
       {"stock/a.bin", "stock"}});
  const Tree tree = resolved(
                        "kernel: {module-tree: mods, modules: [nic], firmware: [stock, fw], "
                        "module-layout: ordered}")
                        .tree;
  EXPECT_EQ(text_in(tree, "/lib/firmware/a.bin"), "newest");
  EXPECT_THAT(tree.list("/lib/firmware/x"), testing::ElementsAre("b_1.bin", "b_2.bin"));
  EXPECT_EQ(text_in(tree, "/lib/firmware/x/b_2.bin"), "two");
}

}  // namespace
}  // namespace pack::assemble
