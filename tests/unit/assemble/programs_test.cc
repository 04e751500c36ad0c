#include "assemble/workbench.h"
#include "base/hash.h"
#include "symbols/bundle/index.h"
#include "tools/private_libraries.h"

namespace pack::assemble {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class AssembleLibraries : public Workbench {
 protected:
  AssembleLibraries() { put({{"root/lib/ld.so", library("ld.so")}}); }

  static std::string library(const std::string& soname, const Strings& needed = {}) {
    return elf({.soname = soname, .needed = needed, .build_id = to_hex(soname + join(needed, ""))});
  }

  static std::string program(const Strings& needed, const std::string& runpath = "") {
    return elf({.interpreter = "/lib/ld.so",
                .needed = needed,
                .runpath = runpath,
                .build_id = to_hex("app" + join(needed, "") + runpath).substr(0, 40)});
  }

  const std::string app = "contents: [{program: /bin/app, from: build/app}]\n";
};

TEST_F(AssembleLibraries, ClosureComesUnderRealNamesIntoDirectoriesOfTheLoader) {
  put({{"build/app", program({"liba.so.1"})},
       {"root/usr/lib/liba.so.1.2", library("liba.so.1", {"libb.so"})},
       {"root/etc/ld.so.conf", "/opt/lib\n"},
       {"root/opt/lib/libb.so", library("libb.so")}});
  make_symlink(here / "root/usr/lib/liba.so.1", "liba.so.1.2");
  const Tree tree = resolved(app).tree;
  EXPECT_THAT(outline(tree), ElementsAre("/bin/app", "/lib/ld.so", "/lib/liba.so.1 -> liba.so.1.2",
                                         "/lib/liba.so.1.2", "/lib/x86_64-linux-gnu/libb.so"));
  EXPECT_EQ(tree.follow("/lib/x86_64-linux-gnu/libb.so")->reason, "needed by /lib/liba.so.1.2");
}

TEST_F(AssembleLibraries, RunpathIsSearchedBesideTheProgramOrInTheSysroot) {
  put({{"build/app", program({"liba.so", "libb.so"}, "$ORIGIN/own:/opt")},
       {"build/own/liba.so", library("liba.so")},
       {"root/opt/libb.so", library("libb.so")}});
  EXPECT_THAT(outline(resolved(app).tree),
              ElementsAre("/bin/app", "/bin/own/liba.so", "/lib/ld.so", "/opt/libb.so"));
}

TEST_F(AssembleLibraries, TwoPrivateLibrariesOfOneNameClash) {
  put({{"one/app", program({"liba.so"}, "$ORIGIN")},
       {"one/liba.so", library("liba.so")},
       {"two/app", program({"liba.so"}, "$ORIGIN")},
       {"two/liba.so", library("liba.so.2")}});
  EXPECT_THAT(refusal("contents:\n- {program: /a, from: one/app}\n- {program: /b, from: two/app}"),
              StartsWith("library-clash m.yaml:4: two/app has a liba.so of its own"));
}

TEST_F(AssembleLibraries, MissingOneSaysWhatWasPassedOver) {
  put({{"build/app", program({"liba.so"})},
       {"root/lib/liba.so", elf({.machine = EM_AARCH64, .soname = "liba.so"})}});
  EXPECT_THAT(refusal(app), AllOf(StartsWith("missing-from-sysroot m.yaml:2: /bin/app needs "
                                             "liba.so, which is not in the sysroot (root)"),
                                  HasSubstr("passed over /lib/liba.so, which is for aarch64"),
                                  HasSubstr("looked in: /lib/x86_64-linux-gnu, ")));
  put({{"build/app", program({"obj/liba.so"})}});
  EXPECT_THAT(refusal(app), HasSubstr("a path that depends on the current directory"));
  put({{"build/app", program({})}});
  EXPECT_THAT(refusal("contents: [{file: /lib/ld.so, text: x}, {program: /a, from: build/app}]"),
              HasSubstr("/lib/ld.so"));
}

TEST_F(AssembleLibraries, PackageBringsThoseThatItDependsOn) {
  apt.publish("app", "1", {{"bin/app", program({"liba.so"})}}, "liba1");
  apt.publish("liba1", "1", {{"usr/lib/x86_64-linux-gnu/liba.so", library("liba.so")}});
  EXPECT_THAT(outline(resolved("contents: [{program: /usr/bin/app, from: 'apt:app'}]").tree),
              ElementsAre("/lib/ld.so", "/lib/x86_64-linux-gnu/liba.so", "/usr/bin/app"));
}

TEST_F(AssembleLibraries, ToolSharesThemUnlessThoseOfTheImageAreTooOld) {
  const auto publish_tool = [&](const std::string& name, const std::string& version) {
    apt.publish(
        name, "1",
        {{"usr/bin/" + name, elf({.interpreter = "/lib/ld.so",
                                  .needed = {"liba.so"},
                                  .versions_needed = {{"liba.so", version}},
                                  .build_id = "7000"})},
         {"lib/ld.so", library("ld.so")},
         {"lib/liba.so",
          elf({.soname = "liba.so", .versions_defined = {"V1", "V2"}, .build_id = "0002"})}});
  };
  publish_tool("modest", "V1");
  publish_tool("choosy", "V2");
  put({{"build/app", program({"liba.so"})},
       {"root/lib/liba.so",
        elf({.soname = "liba.so", .versions_defined = {"V1"}, .build_id = "0001"})}});
  EXPECT_THAT(outline(resolved(app + "tools: {modest: 'apt:modest'}").tree),
              ElementsAre("/bin/app", "/lib/ld.so", "/lib/liba.so", "/usr/bin/modest"));

  Strings patches;
  programs["patchelf"] = [&](const Command& command) {
    patches.push_back(join({command.argv.begin() + 1, command.argv.end() - 1}, " "));
    return Outcome();
  };
  const Tree tree = resolved(app + "tools: {choosy: 'apt:choosy'}").tree;
  const std::string home = std::string(tools::kPrivateLibraries) + "/lib";
  EXPECT_THAT(patches, ElementsAre("--set-interpreter " + home + "/ld.so",
                                   "--force-rpath --set-rpath " + home));
  EXPECT_EQ(ElfFile::open(tree.read(home + "/liba.so").value())->build_id(), "0002");
  EXPECT_EQ(ElfFile::open(tree.read("/lib/liba.so").value())->build_id(), "0001");
  EXPECT_THAT(logged("private-libraries"),
              AllOf(StartsWith("choosy gets libraries"), HasSubstr("V2")));
}

using AssembleTools = Workbench;

TEST_F(AssembleTools, CatalogueGivesTheSourceAndTheLinksThatAreFree) {
  apt.publish("busybox-static", "1", {{"bin/busybox", static_program()}});
  const Resolved result = resolved(R"(tools: {busybox: auto}
contents: [{file: /bin/sh, text: own}, {file: /usr/bin/busybox, text: old}])");
  EXPECT_THAT(outline(result.tree),
              ElementsAre("/bin/busybox -> /usr/bin/busybox", "/bin/sh", "/usr/bin/busybox"));
  EXPECT_THAT(result.tool_files, ElementsAre(ImagePath("/usr/bin/busybox")));
  EXPECT_EQ(logged("replaced"), "m.yaml:2: this tool replaces /usr/bin/busybox, from m.yaml:3");
}

TEST_F(AssembleTools, WhatCannotBeTheToolIsRefused) {
  put({{"script", "#!/bin/sh\n"}, {"app", static_program()}});
  const fetch::StagedFiles cases{
      {"strac: auto",
       "unknown-tool m.yaml:2: there is no tool `strac` in the catalogue\n  did you mean "
       "`strace`?"},
      {"own: script", "wrong-arch m.yaml:2: script is not an ELF program for x86_64"},
      {"trace: app", "bad-manifest m.yaml:2: `trace` is perf under another name"},
      {"perf: app", "bad-perf m.yaml:2: app is not perf, but some other ELF file"}};
  for (const auto& [tool, message] : cases) {
    EXPECT_THAT(refusal("tools: {" + tool + "}"), StartsWith(message));
  }
}

TEST_F(AssembleTools, PerfIsTheGivenOneElseThatOfTheContentsElseOfTheKernel) {
  put({{"k/tools/perf/bin/perf", perf_program()},
       {"k/vmlinux", fetch::vmlinux_of("6.1.0", "cc01")},
       {"wrapper/usr/bin/perf", "#!/bin/sh\n"}});
  const std::string kernel = "kernel: {from: k}\n";
  const std::string own = "contents: [{file: /usr/bin/perf, from: k/tools/perf/bin/perf}]\n";
  EXPECT_EQ(resolved(kernel + own + "tools: {perf: k}").perf_source, "given as a tool");
  EXPECT_EQ(resolved(kernel + own + "tools: {perf: auto}").perf_source, "the manifest's contents");
  const Resolved result = resolved(kernel + "contents: [overlay: wrapper]\ntools: {trace: auto}");
  EXPECT_EQ(result.perf_source, "the kernel package");
  EXPECT_EQ(text_in(result.tree, "/usr/bin/trace"), perf_program());
  EXPECT_THAT(logged("bad-perf"), HasSubstr("a distribution's wrapper; it is replaced"));
}

TEST_F(AssembleTools, PerfFromTheCacheIsPinnedWithItsSource) {
  const Cache cache(Cache::default_root());
  const std::string hash = cache.store_content(Bytes(perf_program(false)));
  cache.store("perf recipe 1 x86_64 default",
              Bytes(fmt::format(R"({{"sha256": "{0}", "from": "linux 6.1", "remotes": [
                                   {{"source": "apt:linux-source", "sha256": "{0}"}}]}})",
                                hash)));
  const Manifest manifest = manifest_of("tools: {trace: auto}");
  Session session(manifest, {});
  const Resolved result = resolve(manifest, session.sources());
  EXPECT_EQ(result.perf_source, "built from linux 6.1");
  EXPECT_THAT(outline(result.tree), ElementsAre("/usr/bin/perf"));
  EXPECT_THAT(logged("no-trace"), HasSubstr("libtraceevent"));
  EXPECT_TRUE(session.context().lock.pins("tool:perf", "x86_64"));
  EXPECT_TRUE(session.context().lock.pins("apt:linux-source", ""));
}

TEST_F(AssembleTools, PerfToolsBringTheRecorderAndAnIndexOfAllPrograms) {
  put({{"perf", perf_program()},
       {"app", static_program()},
       {"vmlinux", fetch::vmlinux_of("6.1.0", "cc01")}});
  const Resolved result = resolved(R"(tools: {perf: perf}
kernel: {image: vmlinux}
contents: [{program: /app, from: app}])",
                                   {"perf-tools"});
  EXPECT_THAT(outline(result.tree),
              AllOf(Contains("/usr/bin/pack-record"), Contains("/usr/bin/trace -> perf")));
  const auto index = symbols::DebuginfoIndex::parse(result.tree.read(symbols::kIndexPath).value());
  Strings files;
  for (const auto& file : index.files)
    files.push_back(file.path + (file.is_tool ? " tool" : " " + file.holds));
  EXPECT_THAT(files, ElementsAre("/app names", "/usr/bin/pack-record tool", "/usr/bin/perf tool"));
  EXPECT_EQ(index.kernel.value().release, "6.1.0");
  EXPECT_EQ(index.kernel.value().build_id, "cc01");
}

class AssembleSymbols : public Workbench {
 protected:
  AssembleSymbols() {
    put({{"stripped", elf({.type = ET_EXEC, .build_id = "ab01", .stripped = true})}});
  }

  static std::string debug_file(const std::string& build_id) {
    return elf({.type = ET_EXEC, .build_id = build_id, .debug_only = true});
  }

  static bool has_names(const Resolved& result, const std::string& path) {
    return ElfFile::open(result.tree.read(path).value())->has_symbol_table();
  }

  static symbols::Holds held(const Resolved& result) {
    return result.bundle.items().at("ab01").holds;
  }
};

TEST_F(AssembleSymbols, GuestLosesTheNamesAndTheBundleKeepsThem) {
  allow_real_program("eu-strip");
  put({{"app", static_program("ab01")},
       {"list", "file /a app 755 0 0 /b\nfile /lib/firmware/c app 644 0 0\n"}});
  const Resolved result = resolved("symbols: {guest: none}\ncontents: [rootfs-config: list]");
  EXPECT_FALSE(has_names(result, "/a"));
  EXPECT_FALSE(has_names(result, "/b"));
  EXPECT_TRUE(has_names(result, "/lib/firmware/c"));
  EXPECT_EQ(held(result), symbols::Holds::names);
  EXPECT_THAT(result.bundle.items().at("ab01").paths, ElementsAre("/a", "/b", "/lib/firmware/c"));
}

TEST_F(AssembleSymbols, DebugFileIsNamedOrFoundByBuildId) {
  put({{"right", debug_file("ab01")},
       {"wrong", debug_file("ab02")},
       {"dbg/.build-id/ab/01.debug", debug_file("ab01")}});
  const std::string app = "contents: [{program: /a, from: stripped";
  EXPECT_EQ(held(resolved(app + "}]")), symbols::Holds::code);
  const Resolved searched = resolved(app + "}]\nsymbols: {search: dbg}");
  EXPECT_EQ(held(searched), symbols::Holds::names);
  EXPECT_FALSE(has_names(searched, "/a"));
  EXPECT_TRUE(has_names(resolved(app + ", debug: right}]\nsymbols: {guest: names}"), "/a"));
  EXPECT_TRUE(
      has_names(resolved(app + ", debug: right}, program: /a]\nsymbols: {guest: full}"), "/a"));
  EXPECT_THAT(refusal(app + ",\n debug: wrong}]"),
              StartsWith("wrong-debug-file m.yaml:3: wrong is not the debug file of stripped"));
}

TEST_F(AssembleSymbols, LockedBuildTakesAPinnedDebugFileFromTheCache) {
  const Bytes debug(debug_file("ab01"));
  fetch::LockFile lock("m.lock");
  lock.record({"debuginfod:ab01", sha256(debug)});
  lock.save();
  const Manifest manifest = manifest_of("contents: [{program: /a, from: stripped}]");
  const auto locked = [&] {
    Session session(manifest, {.offline = true, .locked = true});
    return resolve(manifest, session.sources());
  };
  EXPECT_THAT(fetch::refusal_of(locked),
              StartsWith("not-in-cache m.yaml:2: --locked: the debug file with build id ab01"));
  Cache(Cache::default_root()).store_content(debug);
  EXPECT_EQ(held(locked()), symbols::Holds::names);
}

TEST_F(AssembleSymbols, KernelWithoutDwarfWarnsOnlyWhereThatIsWanted) {
  put({{"vmlinux", fetch::vmlinux_of("6.1.0", "cc01")}});
  EXPECT_EQ(resolved("kernel: {image: vmlinux}").bundle.items().at("cc01").name, "6.1.0");
  EXPECT_EQ(logged("no-kernel-dwarf"), "");
  resolved("kernel: {image: vmlinux}", {"debuginfo"});
  EXPECT_THAT(logged("no-kernel-dwarf"), HasSubstr("set `kernel.debug`"));
}

}  // namespace
}  // namespace pack::assemble
