// Judging a perf, building one, and giving a tool libraries of its own.

#include "tools/perf.h"

#include "base/hash.h"
#include "base/process.h"
#include "support/diagnostics.h"
#include "support/replaced.h"
#include "tools/perf_build.h"
#include "tools/private_libraries.h"
#include "verify/checked_image.h"

namespace pack::test {
namespace {

Bytes complete_perf(Arch arch = host_arch()) {
  return program_saying(std::string(kPerfWords) + kTraceWords +
                            "unwind: failed with Couldn't create compression stream",
                        static_cast<uint16_t>(names_of(arch).elf_machine));
}

TEST(JudgingPerf, SaysWhyAFileWillNotDoInAGuest) {
  const std::vector<ElfSpec::Section> strings{{".rodata", kPerfWords}};
  const std::vector<std::pair<Bytes, std::string>> cases{
      {program_saying(kPerfWords), ""},
      {Bytes("#!/bin/sh\n"), "is not perf but a script, such as a distribution's wrapper"},
      {Bytes("hello"), "is not perf: it looks like text"},
      {program_saying(kPerfWords).slice(0, 0x1004), "is cut short"},
      {program_saying("PERF_EXEC_PATH"), "is not perf, but some other ELF file"},
      {build_elf({.soname = "libperf.so", .sections = strings}),
       "is not perf, but some other ELF file"},
      {program_saying(kPerfWords, EM_RISCV), "is for another architecture: riscv64, not x86_64"},
      {build_elf({.interpreter = "/lib/ld.so", .needed = {"libc.so.6"}, .sections = strings}),
       "is dynamic, not static: it needs libc.so.6"}};
  for (const auto& [file, defect] : cases) {
    EXPECT_EQ(tools::perf_defect(file, Arch::x86_64).value_or(""), defect);
  }
}

TEST(JudgingPerf, ReadsItsFeaturesAndVersion) {
  const tools::PerfFeatures features = tools::perf_features(complete_perf());
  EXPECT_TRUE(features.trace && features.dwarf_unwinding && features.zstd);
  EXPECT_FALSE(features.build_id_mmap);
  ElfSpec perf{.functions = {{"main"}, {"perf_version_string", std::string("6.1.9\0rest", 10)}}};
  EXPECT_EQ(tools::perf_version(ElfFile::open(build_elf(perf)).value()), "6.1.9");
  perf.stripped = true;
  EXPECT_EQ(tools::perf_version(ElfFile::open(build_elf(perf)).value()), "");
}

// Functions stand in for the compiler and make.
class BuildingPerf : public testing::Test {
 protected:
  BuildingPerf() {
    for (const char* path : {"tools/perf/Makefile.perf", "tools/perf/old.o", "tools/testing/a.c",
                             "arch/x86/include/a.h", "arch/x86/kernel/a.c", "drivers/a.c"}) {
      write_source(path, "text");
    }
    write_source("Makefile", "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 3\nEXTRAVERSION = -rc1\n");
  }

  void write_source(const std::string& path, std::string_view text) const {
    write_file(folder_ / "linux" / path, text);
  }
  tools::BuiltPerf build(Arch arch = host_arch()) const {
    fetch::SourceContext context{cache_, fetch::Inputs(folder_.path()), fetch::LockFile(), true};
    return tools::build_perf(fetch::Source::parse_argument(folder_ / "linux", "--from"), arch,
                             context);
  }
  Diagnostic refusal(Arch arch = host_arch()) const {
    return thrown_by([&] { build(arch); });
  }

  Outcome run(const Command& command) {
    if (command.argv[0] != "make") return {0, false, "", linker_says_};
    makes_.push_back(join(command.argv, " "));
    const fs::path top = command.directory.parent_path().parent_path();
    unpacked_.clear();
    for (const std::string& path : paths_under(top)) {
      if (is_file(top / path)) unpacked_[path] = read_file(top / path).view();
    }
    write_file(command.directory / "perf", product_);
    return make_ends_;
  }

  TempDir folder_;
  Cache cache_{folder_ / "cache"};
  Bytes product_ = complete_perf();
  Outcome make_ends_;
  std::string linker_says_;
  std::string not_installed_;
  Strings makes_;
  std::map<std::string, std::string> unpacked_;
  Replaced<decltype(run_program)> programs_{
      run_program, [this](const Command& command) { return run(command); }};
  Replaced<decltype(find_program)> path_{
      find_program, [this](const std::string& name) {
        return name == not_installed_ ? std::nullopt : std::optional<fs::path>(name);
      }};
};

TEST_F(BuildingPerf, MakeSeesOnlyWhatPerfNeeds) {
  const tools::BuiltPerf perf = build();
  EXPECT_EQ(perf.binary, product_);
  EXPECT_EQ(perf.from, "linux");
  using testing::Key;
  EXPECT_THAT(unpacked_,
              testing::ElementsAre(
                  Key("Makefile"),
                  testing::Pair("PERF-VERSION-FILE", "#define PERF_VERSION \"6.12.3-rc1\"\n"),
                  Key("arch/x86/include/a.h"), Key("tools/perf/Makefile.perf")));
  EXPECT_THAT(makes_.at(0), testing::HasSubstr("LDFLAGS=-static "));
  EXPECT_THAT(makes_[0], testing::Not(testing::HasSubstr("search.o")));
}

TEST_F(BuildingPerf, BuildsAgainOnlyIfWhatItNeedsChanged) {
  const Bytes first = build().binary;
  write_source("drivers/a.c", "changed");
  build();
  EXPECT_EQ(makes_.size(), 1U);
  write_source("arch/x86/include/a.h", "changed");
  product_ = Bytes(std::string(first.view()) + "newer");
  build();
  EXPECT_EQ(makes_.size(), 2U);
  EXPECT_EQ(tools::cached_perf(cache_, host_arch(), sha256(first)).value().binary, first);
}

TEST_F(BuildingPerf, OneProjectsPerfIsNotAnothers) {
  const tools::BuiltPerf perf = build();
  EXPECT_FALSE(tools::usual_perf(cache_, host_arch(), folder_ / "ours"));
  tools::choose_for_project(perf, host_arch(), cache_, folder_ / "ours");
  EXPECT_EQ(tools::usual_perf(cache_, host_arch(), folder_ / "ours/").value().binary, product_);
  EXPECT_FALSE(tools::usual_perf(cache_, host_arch(), folder_ / "theirs"));
}

TEST_F(BuildingPerf, LinksWhatTheHostsElfutilsLacks) {
  linker_says_ = "undefined reference to `eu_search_tree_init'";
  build();
  EXPECT_THAT(makes_.at(0), testing::HasSubstr("/search.o "));
}

TEST_F(BuildingPerf, RiscvIsCrossBuiltWithoutLibraries) {
  not_installed_ = "riscv64-linux-gnu-gcc";
  EXPECT_THAT(refusal(Arch::riscv64).cure,
              testing::HasSubstr("gcc-riscv64-linux-gnu libc6-dev-riscv64-cross"));
  not_installed_.clear();
  product_ = program_saying(kPerfWords, EM_RISCV);
  build(Arch::riscv64);
  for (const char* variable : {"NO_LIBELF=1", "ARCH=riscv ", "CROSS_COMPILE=riscv64-linux-gnu- "}) {
    EXPECT_THAT(makes_.at(0), testing::HasSubstr(variable));
  }
}

TEST_F(BuildingPerf, AFailureQuotesTheFirstErrorAndKeepsTheLog) {
  make_ends_ = {2, false, "CC a.o\n", "a warning\na.c:1: error: first\nmake: *** second\n"};
  EXPECT_EQ(refusal().cause, "perf did not build\n  | a.c:1: error: first");
  const fs::path log = cache_.folder("logs") / ("perf-" + to_string(host_arch()) + ".log");
  EXPECT_EQ(read_file(log).view(), make_ends_.output + make_ends_.errors);
}

TEST_F(BuildingPerf, APerfThatLacksSomethingIsNotKept) {
  product_ = Bytes(replace_all(complete_perf().view(), "compression", "___________"));
  EXPECT_EQ(refusal().message(),
            "perf built, but silently without zstd\n  on Debian, `apt-get install libzstd-dev`");
  product_ = Bytes("text");
  EXPECT_EQ(refusal().cause, "the perf that was built is not perf: it looks like text");
  EXPECT_FALSE(tools::cached_perf(cache_, host_arch(), sha256(product_)));
  remove_tree(folder_ / "linux/tools");
  EXPECT_EQ(refusal().id, "not-kernel-source");
}

class PrivateLibraries : public CheckedImage {
 protected:
  PrivateLibraries() {
    put("/lib/ld.so", build_elf({.soname = "ld.so"}));
    put("/tool",
        build_elf({.interpreter = "/lib/ld.so", .needed = {"libc.so.6"}, .rpath = "/lib"}));
  }
  std::string clash() const {
    Loader loader(tree_);
    const ImagePath tool("/tool");
    return tools::library_clash(tool, loader.load(tool), loader).value_or("");
  }
};

TEST_F(PrivateLibraries, AToolClashesWithALibraryForAnotherLibc) {
  EXPECT_EQ(clash(), "libc.so.6 cannot be put beside the image's libraries");
  put("/lib/libc.so.6", build_elf({.soname = "libc.so.6"}));
  EXPECT_EQ(clash(), "");
  put("/lib/libc.so.6", build_elf({.soname = "libc.so.6", .needed = {"libc.musl-x86_64.so.1"}}));
  EXPECT_EQ(clash(), "/lib/libc.so.6 is for musl");
}

TEST_F(PrivateLibraries, APartOfGlibcNeedsTheLibcOfItsRelease) {
  const auto needing = [](const char* version) {
    return ElfFile::open(build_elf({.soname = "libm.so.6",
                                    .needed = {"libc.so.6"},
                                    .versions_needed = {{"libc.so.6", version}}}))
        .value();
  };
  EXPECT_TRUE(tools::is_part_of_glibc(needing("GLIBC_PRIVATE")));
  EXPECT_FALSE(tools::is_part_of_glibc(needing("GLIBC_2.36")));

  const auto libc = [](const char* version) {
    return build_elf({.soname = "libc.so.6", .versions_defined = {version}});
  };
  put("/lib/libc.so.6", libc("GLIBC_2.36"));
  Loader loader(tree_);
  const LoadResult loaded = loader.load(ImagePath("/tool"));
  EXPECT_EQ(tools::glibc_clash(libc("GLIBC_2.36"), loaded, loader), std::nullopt);
  EXPECT_EQ(tools::glibc_clash(libc("GLIBC_2.41"), loaded, loader),
            "/lib/libc.so.6 is of another release of glibc");
}

TEST_F(PrivateLibraries, PatchelfMakesOneChangeAtATime) {
  Strings runs;
  const Replaced patchelf(run_program, [&](const Command& command) {
    runs.push_back(join({command.argv.begin(), command.argv.end() - 1}, " "));
    write_file(command.argv.back(), runs.back());
    return Outcome();
  });
  const Bytes bound = tools::bind_to_directory(ElfFile::open(tree_.read("/tool").value()).value(),
                                               ImagePath("/own"), {"libz.so.1"});
  EXPECT_EQ(runs, (Strings{"patchelf --set-interpreter /own/ld.so",
                           "patchelf --force-rpath --set-rpath /own",
                           "patchelf --add-needed libz.so.1"}));
  EXPECT_EQ(bound.view(), runs.back());
}

}  // namespace
}  // namespace pack::test
