#include "assemble/manifest/manifest.h"

#include "assemble/manifest/rootfs_config.h"
#include "fetch/stage.h"

namespace pack::assemble {
namespace {

using fetch::refusal_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::StartsWith;

class AssembleManifest : public fetch::Stage {
 protected:
  // `body` starts on line 2.
  static Manifest load(const std::string& body, const Strings& features = {},
                       const Definitions& definitions = {}) {
    put({{"app/m.yaml", "version: 1\n" + body}});
    return load_manifest("app/m.yaml", features, definitions);
  }

  static Strings paths_of(const Manifest& manifest) {
    Strings paths;
    for (const Content& content : manifest.contents) paths.push_back(content.path.str());
    return paths;
  }
};

TEST_F(AssembleManifest, EveryKeyIsDecoded) {
  const Manifest manifest = load(R"(contents: []
name: "1.10"
arch: arm64
init: sbin//init
compression: zstd:7
sysroot: root
apt: {suite: sid, mirror: repo, keyring: key.asc, components: [main, main, contrib]}
tools: {strace: auto, gdb: none, own: {from: t.tar, path: bin/own}}
kernel: {from: k.tar, path: k, config: c, firmware: fw, modules: a, module-layout: ordered}
symbols: {guest: keep, kernel: full, search: [d1, {from: d2}]}
limits: {image: 2MiB, unpacked: 1.5GB}
checks: {allow: init}
igvm: {manifest: i.json, memory: fixed, igvmfilegen: gen, resources: {uefi: fw.fd}}
)");
  EXPECT_EQ(manifest.name, "1.10");
  EXPECT_EQ(manifest.arch, Arch::aarch64);
  EXPECT_EQ(manifest.init.value().text, "/sbin/init");
  EXPECT_EQ(manifest.compression.str(), "zstd:7");
  EXPECT_EQ(manifest.sysroot.at(0).location, "app/root");
  EXPECT_EQ(manifest.apt.at(0).suite, "sid");
  EXPECT_EQ(manifest.apt.at(0).mirror, "app/repo");
  EXPECT_EQ(manifest.apt.at(0).keyring, "app/key.asc");
  EXPECT_THAT(manifest.apt.at(0).components, ElementsAre("main", "contrib"));
  EXPECT_THAT(manifest.tools, ElementsAre(Key("own"), Key("strace")));
  EXPECT_EQ(manifest.tools.at("own").source.value().member, "bin/own");
  EXPECT_FALSE(manifest.tools.at("strace").source);
  const fetch::KernelSpec& kernel = manifest.kernel.value();
  EXPECT_EQ(kernel.from.value().member, "k");
  EXPECT_EQ(kernel.config.value().location, "app/c");
  EXPECT_EQ(kernel.firmware.at(0).location, "app/fw");
  EXPECT_EQ(kernel.modules.at(0).origin.str(), "app/m.yaml:10");
  EXPECT_EQ(kernel.module_layout, ModuleLayout::ordered);
  EXPECT_EQ(manifest.guest_symbols, GuestSymbols::keep);
  EXPECT_EQ(manifest.kernel_symbols, KernelSymbolLevel::full);
  EXPECT_EQ(manifest.symbol_search.at(1).location, "app/d2");
  EXPECT_EQ(manifest.limits.image, 2097152U);
  EXPECT_EQ(manifest.limits.unpacked, 1500000000U);
  EXPECT_EQ(manifest.allowed_failures.at(0).text, "init");
  EXPECT_EQ(manifest.igvm.manifest.value().location, "app/i.json");
  EXPECT_EQ(manifest.igvm.memory, IgvmMemory::fixed);
  EXPECT_EQ(manifest.igvm.igvmfilegen, "gen");
  EXPECT_EQ(manifest.igvm.resources.at("uefi").text, "app/fw.fd");
}

TEST_F(AssembleManifest, ContentsKeepTheirAttributes) {
  const Manifest manifest = load(R"(contents:
  - {file: /a, text: "${KEPT}", mode: 640, uid: 5, gid: 6}
  - {program: /b, from: b, debug: sibling, sha256: )" +
                                 std::string(64, 'F') + R"(}
  - {layer: l.cpio, merge: kernel}
  - {layer: never.cpio, if-set: PACK_TEST_UNSET}
)");
  ASSERT_EQ(manifest.contents.size(), 3U);
  EXPECT_EQ(manifest.name, "m");
  EXPECT_EQ(manifest.contents[0].text, "${KEPT}");
  EXPECT_EQ(manifest.contents[0].mode, 0640U);
  EXPECT_EQ(manifest.contents[0].gid, 6U);
  EXPECT_TRUE(manifest.contents[1].trusts_sibling);
  EXPECT_EQ(manifest.contents[1].from.value().sha256, std::string(64, 'f'));
  EXPECT_EQ(manifest.contents[2].merge, Content::Merge::kernel);
  EXPECT_EQ(logged("layer-left-out"),
            "app/m.yaml:6: PACK_TEST_UNSET is not set, so the layer never.cpio is left out");
}

TEST_F(AssembleManifest, EachSlipIsRefusedAtItsLine) {
  const std::vector<Strings> cases{
      {"kernal: {}", "bad-manifest", "did you mean `kernel`?"},
      {"name: [a]", "bad-manifest", "should be a single value"},
      {"name: a/b", "bad-value", "choose a name without a slash"},
      {"name: ${PACK_TEST_UNSET}", "unset-variable", "-D PACK_TEST_UNSET="},
      {"arch: mips", "unknown-arch", "mips"},
      {"apt: sid", "bad-manifest", "should be a map of keys"},
      {"apt: {suit: sid}", "bad-manifest", "did you mean `suite`?"},
      {"vars: {A: [b]}", "bad-manifest", "`A` should be a single value"},
      {"tools: [a]", "bad-manifest", "should be a map of keys"},
      {"tools: {a: {path: b}}", "bad-manifest", "`from` is missing"},
      {"sysroot: {from: a, sha: b}", "bad-manifest", "unknown key `sha`"},
      {"sysroot: {from: a, sha256: beef}", "bad-value", "`beef` is not a SHA-256"},
      {"symbols: {guest: name}", "bad-value", "did you mean `names`?"},
      {"extends: [absent.yaml]", "io-error", "absent.yaml"},
      {"extends: ['pack:absent.yaml']", "missing-file", "does not ship with pack"},
      {"features: [a]", "bad-manifest", "should be a map of keys"},
      {"features: {off: {version: 1}}", "bad-manifest", "unknown key `version`"},
      {"features: {off: {features: {}}}", "bad-manifest", "unknown key `features`"},
      {"features: {off: {contents: {dir: /a}}}", "bad-manifest", "should be a list"},
      {"features: {off: {contents: [{dir: [a]}]}}", "bad-manifest", "should be a single value"},
      {"features: {off: {kernel: {modules: [[a]]}}}", "bad-manifest", "should be a single value"},
      {"features: {off: {kernel: {firmware: {path: a}}}}", "bad-manifest", "`from` is missing"},
      {"features: {off: {igvm: {resources: {a: []}}}}", "bad-manifest", "should be a single value"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(refusal_of([&] { load("contents: []\n" + row[0]); }),
                AllOf(StartsWith(row[1] + " app/m.yaml:3: "), HasSubstr(row[2])));
  }
}

TEST_F(AssembleManifest, EachBadEntryIsRefusedAtItsLine) {
  const std::vector<Strings> cases{
      {"{file: /a, dir: /b}", "bad-manifest", "both a `file` and a `dir`"},
      {"{mode: 644}", "bad-manifest", "does not say what it is"},
      {"{progam: /a}", "bad-manifest", "did you mean `program`?"},
      {"{dir: /a, from: b}", "bad-manifest", "unknown key `from`"},
      {"{file: /a}", "bad-manifest", "either `text` or `from`"},
      {"{file: /a, text: b, from: c}", "bad-manifest", "either `text` or `from`"},
      {"{program: /a, path: b}", "bad-manifest", "add `from`"},
      {"{program: /a, debug: {path: b}}", "bad-manifest", "`from` is missing"},
      {"{tree: /a}", "bad-manifest", "`from` is missing"},
      {"{symlink: /a}", "bad-manifest", "`to` is missing"},
      {"{dir: ' '}", "bad-path", "the path is empty"},
      {"{node: /a, device: c 1}", "bad-value", "write `c MAJOR MINOR`"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(refusal_of([&] { load("contents:\n  - " + row[0]); }),
                AllOf(StartsWith(row[1] + " app/m.yaml:3: "), HasSubstr(row[2])));
  }
}

TEST_F(AssembleManifest, FileMustExistAndHaveAKnownVersionAndContents) {
  put({{"empty", ""},
       {"old", "\ncontents: []"},
       {"new", "novel: 1\nversion: 2"},
       {"bare", "version: 1"}});
  const std::vector<Strings> cases{
      {"empty", "bad-manifest empty:1: `version` is missing"},
      {"old", "bad-manifest old:2: `version` is missing"},
      {"new", "newer-format new:2: this manifest has version 2"},
      {"bare", "bad-manifest bare:1: `contents` is missing"},
      {".", "bad-source . is a directory"},
      {"dem", "missing-file there is no manifest dem\n  did you mean `demo`?"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(refusal_of([&] { load_manifest(row[0]); }), StartsWith(row[1]));
  }
}

TEST_F(AssembleManifest, ParentsAreMergedFirstAndASharedOneOnce) {
  put({{"lib/shared.yaml", "name: shared\nsysroot: s\ncontents: [{dir: /shared}]"},
       {"lib/left.yaml", "extends: shared.yaml\ncontents: [{dir: /left}]"},
       {"lib/right.yaml", "extends: ../lib/shared.yaml\nkernel: {from: a, path: b, modules: m}"}});
  const Manifest manifest = load(R"(vars: {PACK_TEST_SIDE: right}
extends: [../lib/left.yaml, "../lib/${PACK_TEST_SIDE}.yaml"]
kernel: {from: c, modules: n}
sysroot: t
contents: [{dir: /own}]
)");
  EXPECT_EQ(manifest.name, "shared");
  EXPECT_THAT(paths_of(manifest), ElementsAre("/shared", "/left", "/own"));
  EXPECT_EQ(manifest.sysroot.size(), 2U);
  EXPECT_EQ(manifest.kernel.value().modules.size(), 2U);
  EXPECT_EQ(manifest.kernel.value().from.value().member, "");
  EXPECT_EQ(manifest.files.size(), 4U);
  EXPECT_THAT(load("extends: base").tools, ElementsAre(Key("busybox")));
}

TEST_F(AssembleManifest, CycleOfParentsIsSpeltOut) {
  put({{"app/a.yaml", "extends: b.yaml"}, {"app/b.yaml", "\nextends: a.yaml"}});
  EXPECT_THAT(refusal_of([] { load("extends: a.yaml"); }),
              AllOf(StartsWith("bad-manifest app/b.yaml:2"),
                    HasSubstr("cycle: app/a.yaml -> app/b.yaml -> app/a.yaml\n")));
}

TEST_F(AssembleManifest, FeaturesApplyInTheOrderDeclaredOverBuiltInDefaults) {
  const std::string body = R"(contents: []
symbols: {guest: keep}
features:
  first: {contents: [{dir: /first}]}
  second: {contents: [{dir: /second}]}
)";
  const Manifest manifest = load(body, {"second", "debuginfo", "first"});
  EXPECT_THAT(manifest.features, ElementsAre("debuginfo", "first", "second"));
  EXPECT_THAT(paths_of(manifest), ElementsAre("/first", "/second"));
  EXPECT_EQ(manifest.guest_symbols, GuestSymbols::keep);
  EXPECT_EQ(manifest.kernel_symbols, KernelSymbolLevel::full);
  EXPECT_EQ(refusal_of([&] { load(body, {"secnd"}); }),
            "unknown-feature app/m.yaml has no feature `secnd`\n  did you mean `second`?");
}

TEST_F(AssembleManifest, ReleaseDropsTheLevelUnlessItSetsOne) {
  const std::string body = "contents: []\ncompression: gzip:1\n";
  EXPECT_EQ(load(body).compression.level, 1);
  EXPECT_EQ(load(body, {"release"}).compression.level, std::nullopt);
  EXPECT_EQ(load(body + "features: {release: {name: a}}", {"release"}).compression.level,
            std::nullopt);
  EXPECT_EQ(
      load(body + "features: {release: {compression: 'xz:2'}}", {"release"}).compression.level, 2);
}

TEST_F(AssembleManifest, PathOfAVariableStartsWhereItWasWritten) {
  const std::string body =
      "contents: []\nvars: {PACK_TEST_ROOT: '${PACK_TEST_ROOT:-own}'}\nsysroot: ${PACK_TEST_ROOT}";
  set_variable("PACK_TEST_ROOT", nullptr);
  EXPECT_EQ(load(body).sysroot.at(0).location, "app/own");
  set_variable("PACK_TEST_ROOT", "exported");
  EXPECT_EQ(load(body).sysroot.at(0).location, "exported");
  EXPECT_EQ(load(body, {}, {{"PACK_TEST_ROOT", "defined"}}).sysroot.at(0).location, "defined");
}

std::vector<RootfsLine> lines_of_list(const std::string& text, bool like_script = false) {
  return parse_rootfs_config(text, "dir/list", Variables({{"A", "x"}, {"B", ""}}, nullptr),
                             like_script);
}

TEST(AssembleRootfsList, EveryKindOfLineIsRead) {
  const std::vector<RootfsLine> lines = lines_of_list(R"(# a comment
file "/a b" from/$A 4755 1 2 /${A} /$PACK_TEST_UNSET # another
nod /dev/sda 0o660 0 6 b 8 1
slink /link $A 0600 0 0
pipe /pipe 600 0 0
)");
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_THAT(lines[0].paths,
              ElementsAre(ImagePath("a b"), ImagePath("x"), ImagePath("$PACK_TEST_UNSET")));
  EXPECT_EQ(lines[0].from.value().location, "dir/from/x");
  EXPECT_EQ(lines[0].entry.mode, 04755U);
  EXPECT_EQ(lines[0].entry.gid, 2U);
  EXPECT_EQ(lines[1].entry.type, EntryType::block);
  EXPECT_EQ(lines[1].entry.major, 8U);
  EXPECT_EQ(lines[2].entry.target, "x");
  EXPECT_EQ(lines[2].entry.mode, 0777U);
  EXPECT_EQ(lines[3].entry.origin.str(), "dir/list:5");
  EXPECT_EQ(lines_of_list("slink /link $A 0777 0 0", true).at(0).entry.target, "$A");
}

TEST(AssembleRootfsList, ConditionGuardsOneEntry) {
  const std::map<std::string, bool> cases{
      {R"($A == "x")", true},
      {R"(${A} != "x")", false},
      {R"($B == "")", true},
      {R"($PACK_TEST_UNSET == "")", false},
      {R"(all($A == "x", $B == "y"))", false},
      {R"(any($A == "y", all($A == $A, "p" != "q")))", true},
  };
  for (const auto& [condition, holds] : cases) {
    EXPECT_EQ(lines_of_list("#[cfg(" + condition + ")]\ndir /a 755 0 0\ndir /b 755 0 0").size(),
              holds ? 2U : 1U)
        << condition;
  }
}

TEST(AssembleRootfsList, EachSlipIsRefusedAtItsLine) {
  const std::vector<Strings> cases{
      {"fil /a b 644 0 0", "did you mean `file`?"},
      {"dir /a 755 0", "does not fit `dir NAME MODE UID GID`"},
      {"file /a b c 644 0 0", "put double quotes around a path"},
      {"dir \"/a 755 0 0", "a quote is not closed"},
      {"#[cfg($A = \"x\")]", "expected `==` or `!=`"},
      {"#[cfg($A == x)]", "expected a $VARIABLE"},
      {"#[cfg($ == $A)]", "expected a variable's name"},
      {"#[cfg($A == $A)] dir", "expected the end of the line"},
      {"#[cfg($A == $A)]", "has no entry after it"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(refusal_of([&] { lines_of_list("\n" + row[0]); }),
                AllOf(StartsWith("bad-rootfs-list dir/list:2: "), HasSubstr(row[1])));
  }
  EXPECT_THAT(refusal_of([] { lines_of_list("#[cfg($A == $A)]\n#[cfg($A == $A)]"); }),
              HasSubstr("dir/list:2: this condition follows the one on line 1"));
  test::CapturedLog log;
  EXPECT_TRUE(lines_of_list("#[cfg($A == $A)]", true).empty());
  EXPECT_EQ(log.messages("bad-rootfs-list").size(), 1U);
}

}  // namespace
}  // namespace pack::assemble
