#include "formats/elf/loader.h"

#include <gmock/gmock.h>

#include "formats/elf/search_paths.h"
#include "formats/image/layering.h"
#include "support/elf_builder.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;

// An image with a glibc loader that searches /lib and /usr/lib.
class DynamicLoader : public testing::Test {
 protected:
  static constexpr const char* kGlibc = "/lib/ld.so";
  static constexpr const char* kMusl = "/lib/ld-musl-x86_64.so.1";

  DynamicLoader() {
    add(kGlibc, {.soname = "ld.so", .sections = {{".rodata", "\0/etc/\0/lib/\0/usr/lib/\0"s}}});
    add(kMusl, {.soname = "libc.so"});
  }

  void add_file(const std::string& path, const Bytes& data, uint32_t mode = 0755) {
    lay(tree, ImagePath(path), Entry::file(data, mode));
  }
  void add(const std::string& path, const test::ElfSpec& spec) {
    add_file(path, test::build_elf(spec));
  }
  void add_library(const std::string& path, const Strings& needed = {}) {
    add(path, {.soname = ImagePath(path).name(), .needed = needed});
  }

  LoadResult start(test::ElfSpec program, const Loader::Supplier& supplier = {}) {
    if (program.interpreter.empty()) program.interpreter = kGlibc;
    add("/opt/bin/app", program);
    return Loader(tree, supplier).load(ImagePath("/opt/bin/app"));
  }

  // Without the interpreter.
  static Strings libraries(const LoadResult& result) {
    Strings paths;
    for (const ImagePath& path : result.loaded) {
      if (path.str() != kGlibc && path.str() != kMusl) paths.push_back(path.str());
    }
    return paths;
  }

  static Strings missing(const LoadResult& result) {
    Strings lines;
    lines.reserve(result.missing.size());
    for (const MissingFile& file : result.missing) {
      lines.push_back(file.name + (file.is_optional ? " wanted by " : " needed by ") +
                      file.needed_by.str());
    }
    return lines;
  }

  static Strings searched(const MissingFile& file) {
    Strings paths;
    paths.reserve(file.dirs.size());
    for (const SearchDir& dir : file.dirs) paths.push_back(dir.path);
    return paths;
  }

  static test::ElfSpec::Section dlopen_note(const std::string& json) {
    return test::elf_note(".note.dlopen", "FDO", 0x407c0c0a, json + '\0');
  }

  Tree tree;
};

TEST_F(DynamicLoader, FollowsNeedsThroughSymlinksAndCycles) {
  add_library("/usr/lib/liba.so.1.2", {"libb.so", "libgone.so"});
  lay(tree, ImagePath("/usr/lib/liba.so.1"), Entry::symlink("liba.so.1.2"));
  add_library("/lib/libb.so", {"liba.so.1"});
  const LoadResult result = start({.needed = {"liba.so.1"}});
  EXPECT_THAT(libraries(result), ElementsAre("/lib/libb.so", "/usr/lib/liba.so.1.2"));
  ASSERT_THAT(missing(result), ElementsAre("libgone.so needed by /usr/lib/liba.so.1.2"));
  EXPECT_THAT(searched(result.missing[0]), ElementsAre("/lib", "/usr/lib"));
}

TEST_F(DynamicLoader, HasNothingToDoForAStaticProgramOrAScript) {
  add("/static", {.type = ET_EXEC});
  add_file("/script", Bytes("#!/bin/sh\n"));
  Loader loader(tree);
  EXPECT_THAT(loader.load(ImagePath("/static")).loaded, IsEmpty());
  EXPECT_THAT(loader.load(ImagePath("/script")).missing, IsEmpty());
  EXPECT_EQ(loader.elf_at(ImagePath("/script")), nullptr);
}

TEST_F(DynamicLoader, StopsAtAMissingInterpreter) {
  const LoadResult result = start({.interpreter = "/lib64/ld.so", .needed = {"libgone.so"}});
  ASSERT_THAT(missing(result), ElementsAre("/lib64/ld.so needed by /opt/bin/app"));
  EXPECT_TRUE(result.missing[0].is_interpreter);
}

TEST_F(DynamicLoader, RefusesFilesThatAreThereButOfNoUse) {
  tree.find(ImagePath(kGlibc))->mode = 0644;
  const Bytes whole = test::build_elf({.soname = "libcut.so"});
  add_file("/lib/libcut.so", whole.slice(0, whole.size() - 1));
  EXPECT_THAT(
      start({.needed = {"libcut.so"}}).errors,
      ElementsAre("the interpreter /lib/ld.so is not executable", "/lib/libcut.so is cut short"));
}

TEST_F(DynamicLoader, PassesOverALibraryOfAnotherMachine) {
  add("/lib/liba.so", {.machine = EM_AARCH64, .soname = "liba.so"});
  add_library("/usr/lib/liba.so");
  EXPECT_THAT(libraries(start({.needed = {"liba.so"}})), ElementsAre("/usr/lib/liba.so"));
}

TEST_F(DynamicLoader, GlibcInheritsRpathButNotRunpath) {
  add_library("/own/liba.so", {"libb.so"});
  add_library("/own/libb.so");
  EXPECT_THAT(missing(start({.needed = {"liba.so"}, .rpath = "/own"})), IsEmpty());
  EXPECT_THAT(missing(start({.needed = {"liba.so"}, .runpath = "/own"})),
              ElementsAre("libb.so needed by /own/liba.so"));
  EXPECT_THAT(missing(start({.interpreter = kMusl, .needed = {"liba.so"}, .runpath = "/own"})),
              IsEmpty());

  add("/own/liba.so", {.soname = "liba.so", .needed = {"libb.so"}, .runpath = "/elsewhere"});
  EXPECT_THAT(missing(start({.needed = {"liba.so"}, .rpath = "/own"})),
              ElementsAre("libb.so needed by /own/liba.so"));
}

TEST_F(DynamicLoader, FillsInTheTokensOfAPathAndDropsRelativeOnes) {
  const LoadResult result = start({.needed = {"libgone.so"},
                                   .runpath = "${ORIGIN}/../lib:relative::/x/$LIB/${PLATFORM}",
                                   .flags_1 = DF_1_NODEFLIB});
  EXPECT_THAT(searched(result.missing.at(0)), ElementsAre("/opt/bin/../lib", "/x/lib/x86_64"));
}

TEST_F(DynamicLoader, NeedsProcOnlyForWhatOriginAloneFinds) {
  add_library("/opt/lib/liba.so");
  const LoadResult result = start({.needed = {"liba.so"}, .runpath = "$ORIGIN/../lib"});
  EXPECT_TRUE(result.needs_proc);
  ASSERT_EQ(result.found_by_origin.size(), 1U);
  EXPECT_EQ(result.found_by_origin[0].path.str(), "/opt/lib/liba.so");
  EXPECT_EQ(result.found_by_origin[0].dir.suffix, "/../lib");

  add_library("/lib/libb.so");
  EXPECT_FALSE(start({.needed = {"libb.so"}, .runpath = "$ORIGIN/../../lib"}).needs_proc);
}

TEST_F(DynamicLoader, TriesTheCacheAfterRunpathAndBeforeTheDefaults) {
  std::string cache = "glibc-ld.so.cache1.1";
  append_le(cache, uint32_t{2});
  cache.resize(48);
  // The first entry is only for processors with some capability.
  append_le(cache, std::array<uint32_t, 6>{0, 96, 120, 0, 1, 0});
  append_le(cache, std::array<uint32_t, 6>{0, 96, 104, 0, 0, 0});
  add_file("/etc/ld.so.cache", Bytes(cache + "liba.so\0/cached/liba.so\0/fast/liba.so\0"s));
  for (const char* folder : {"/cached", "/fast", "/lib", "/own"}) add_library(folder + "/liba.so"s);

  EXPECT_THAT(libraries(start({.needed = {"liba.so"}})), ElementsAre("/cached/liba.so"));
  EXPECT_THAT(libraries(start({.needed = {"liba.so"}, .runpath = "/own"})),
              ElementsAre("/own/liba.so"));
  EXPECT_THAT(libraries(start({.interpreter = kMusl, .needed = {"liba.so"}})),
              ElementsAre("/lib/liba.so"));
}

TEST_F(DynamicLoader, MuslIsItsOwnCLibraryAndReadsItsPathFile) {
  const test::ElfSpec program{.interpreter = kMusl, .needed = {"libm.so.6", "libgone.so"}};
  EXPECT_THAT(searched(start(program).missing.at(0)),
              ElementsAre("/lib", "/usr/local/lib", "/usr/lib"));
  add_file("/etc/ld-musl-x86_64.path", Bytes("/a:/b\n/c\n"));
  const LoadResult result = start(program);
  ASSERT_THAT(missing(result), ElementsAre("libgone.so needed by /opt/bin/app"));
  EXPECT_THAT(searched(result.missing[0]), ElementsAre("/a", "/b", "/c"));
}

TEST_F(DynamicLoader, TellsALibrarysLoaderFromWhatItNeeds) {
  add_library("/plugin.so", {"libc.musl-x86_64.so.1"});
  add_library("/other.so", {"libc.so.6"});
  Loader loader(tree);
  EXPECT_EQ(musl_loader_of(*loader.elf_at(ImagePath("/plugin.so"))), kMusl);
  EXPECT_THAT(searched(loader.load(ImagePath("/other.so")).missing.at(0)),
              ElementsAre("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64",
                          "/usr/lib64", "/lib", "/usr/lib"));
}

TEST_F(DynamicLoader, ComparesSymbolVersions) {
  add("/lib/libc.so.6", {.soname = "libc.so.6", .versions_defined = {"GLIBC_2.17", "GLIBC_2.34"}});
  add_library("/lib/libplain.so");
  const LoadResult result = start({.needed = {"libc.so.6", "libplain.so"},
                                   .versions_needed = {{"libc.so.6", "GLIBC_2.34"},
                                                       {"libc.so.6", "GLIBC_2.38"},
                                                       {"libc.so.6", "GLIBC_2.99", true},
                                                       {"libplain.so", "V1"}}});
  EXPECT_THAT(
      result.errors,
      ElementsAre(
          "/opt/bin/app needs version GLIBC_2.38 of libc.so.6, which /lib/libc.so.6 lacks"));
}

TEST_F(DynamicLoader, OpensWhatADlopenNoteDeclares) {
  add_library("/lib/libsecond.so", {"libdeep.so"});
  const LoadResult result = start({.sections = {dlopen_note(R"([
      {"soname": ["libfirst.so", "libsecond.so"]},
      {"soname": ["libmust.so", "libor.so"], "priority": "required"},
      {"soname": ["libmaybe.so"], "priority": "suggested"}])")}});
  EXPECT_THAT(libraries(result), ElementsAre("/lib/libsecond.so"));
  EXPECT_THAT(missing(result),
              ElementsAre("libmust.so needed by /opt/bin/app", "libmaybe.so wanted by /opt/bin/app",
                          "libdeep.so wanted by /lib/libsecond.so"));
  EXPECT_THAT(missing(start({.sections = {dlopen_note("[{")}})), IsEmpty());
}

TEST_F(DynamicLoader, KnowsThatGlibcOpensTheUnwinder) {
  add_library("/lib/libc.so.6");
  const LoadResult result = start(
      {.needed = {"libc.so.6"}, .functions = {{.name = "pthread_cancel", .is_exported = true}}});
  EXPECT_THAT(missing(result), ElementsAre("libgcc_s.so.1 wanted by /opt/bin/app"));
}

TEST_F(DynamicLoader, LetsASupplierAddWhatIsMissing) {
  Strings asked;
  const auto supplier = [&](const MissingFile& file) {
    asked.push_back(file.name);
    if (file.is_interpreter) add_library(file.name);
    if (file.name == "liba.so") add_library("/lib/liba.so", {"libb.so"});
    return file.name != "libb.so";
  };
  const LoadResult result = start({.interpreter = "/new/ld.so", .needed = {"liba.so"}}, supplier);
  EXPECT_THAT(asked, ElementsAre("/new/ld.so", "liba.so", "libb.so"));
  EXPECT_THAT(missing(result), ElementsAre("libb.so needed by /lib/liba.so"));
}

TEST_F(DynamicLoader, ReadsLdSoConfWithItsIncludes) {
  add_file("/etc/ld.so.conf", Bytes("/first # note\ninclude ld.so.conf.d/*.conf\n/last\n"));
  add_file("/etc/ld.so.conf.d/a.conf", Bytes("/with space\n/first\ninclude /etc/ld.so.conf\n"));
  add_file("/etc/ld.so.conf.d/b.conf.off", Bytes("/off\n"));
  EXPECT_THAT(ld_conf_dirs(tree), ElementsAre("/first", "/with space", "/last"));
}

TEST_F(DynamicLoader, OriginIsExpandedInTheNameOfALibrary) {
  add_library("/opt/lib/libf.so");
  EXPECT_THAT(libraries(start({.needed = {"$ORIGIN/../lib/libf.so"}})),
              ElementsAre("/opt/lib/libf.so"));
}

TEST_F(DynamicLoader, EachProcessorsLibrariesMustLoad) {
  add_library("/lib/libk.so");
  add_library("/lib/glibc-hwcaps/x86-64-v3/libk.so", {"libavx.so"});
  const LoadResult result = start({.needed = {"libk.so"}});
  EXPECT_THAT(libraries(result),
              ElementsAre("/lib/glibc-hwcaps/x86-64-v3/libk.so", "/lib/libk.so"));
  EXPECT_THAT(missing(result),
              ElementsAre("libavx.so needed by /lib/glibc-hwcaps/x86-64-v3/libk.so"));
}

TEST_F(DynamicLoader, TheSearchEndsAtAFileThatIsNoLibrary) {
  add_file("/lib/libk.so", Bytes("INPUT(libk.so.1)"));
  add_library("/usr/lib/libk.so");
  EXPECT_THAT(start({.needed = {"libk.so"}}).errors,
              ElementsAre(testing::HasSubstr("stops at /lib/libk.so")));
}

TEST_F(DynamicLoader, MuslDropsARunpathWithAVariableThatItDoesNotKnow) {
  add_library("/opt/lib/libk.so");
  EXPECT_THAT(
      missing(start({.interpreter = kMusl, .needed = {"libk.so"}, .runpath = "/opt/lib:/x/$LIB"})),
      ElementsAre("libk.so needed by /opt/bin/app"));
}

}  // namespace
}  // namespace pack::inline formats
