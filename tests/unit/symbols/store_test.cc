#include "symbols/bundle/store.h"

#include <gmock/gmock.h>

#include "base/parallel.h"
#include "formats/archive/codec.h"
#include "formats/perfdata/recording_writer.h"
#include "samples.h"
#include "symbols/bundle/export.h"
#include "symbols/bundle/perf_view.h"
#include "symbols/bundle/prune.h"

namespace pack::symbols::samples {
namespace {

using test::build_elf;
using test::thrown_by;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;

class Bundles : public testing::Test {
 protected:
  Holdings stored() const { return holdings(Bundle::open(path_)); }
  std::string damage_of(const std::string& key) const {
    return Bundle::open(path_).find(key)->damage;
  }

  test::CapturedLog log_;
  TempDir folder_;
  fs::path path_ = folder_ / "bundle";
};

// What holds for a directory and for an exported bundle alike.
class EitherForm : public Bundles, public testing::WithParamInterface<const char*> {
 protected:
  EitherForm() { path_ = folder_ / GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(Bundles, EitherForm, testing::Values("bundle", "bundle.tar.zst"));

TEST_P(EitherForm, CountsWhatIsNewRicherOrThereAlready) {
  const auto counts = [&](const Items& items) {
    const Stored result = store(path_, items, 0);
    return std::vector{result.added, result.improved, result.unchanged};
  };
  EXPECT_THAT(counts({keyed(released("in/stripped"), "/app"), program_with_id("ab12")}),
              ElementsAre(2, 0, 0));
  EXPECT_THAT(counts({keyed(released("in/stripped-symbols"), "/dbg"), program_with_id("ab12")}),
              ElementsAre(0, 1, 1));
  EXPECT_THAT(counts({program_with_id("ab12", "/other")}), ElementsAre(0, 0, 1));
  EXPECT_EQ(stored(), (Holdings{{kStripped, "/app full"}, {"ab12", "/bin/app names"}}));
  EXPECT_THAT(Bundle::open(path_).find("ab12")->paths, ElementsAre("/bin/app", "/other"));
}

TEST_P(EitherForm, AClashChangesNothing) {
  store(path_, {program_with_id("ab12")}, 0);
  const Items items{program_with_id("cd34"),
                    keyed(build_elf({.build_id = "ab12", .functions = {{"other"}}}), "/other")};
  EXPECT_EQ(thrown_by([&] { store(path_, items, 0); }).id, "build-id-clash");
  EXPECT_THAT(stored(), ElementsAre(Key("ab12")));
}

TEST_P(EitherForm, HoldsEveryKindOfItemThatTheReleaseStored) {
  write_file(folder_ / "released", released("symbols.tar.zst"));
  const Bundle old = Bundle::open(folder_ / "released");
  store(path_, old.sound_items(), 0);
  const Bundle copy = Bundle::open(path_);
  EXPECT_EQ(holdings(copy).size(), 9U);
  EXPECT_EQ(holdings(copy), holdings(old));
  EXPECT_THAT(copy.find(kSplit)->split, ElementsAre(released("in/split-app.dwo")));
  EXPECT_EQ(copy.find(kVdso)->elf, released("in/vdso.so"));
  EXPECT_EQ(copy.find(kKernel)->kaslr, false);
  EXPECT_EQ(copy.find("../released"), nullptr);
}

TEST_P(EitherForm, PruningKeepsWhatAnIdABundleOrARecordingNames) {
  BundleItem kernel = kernel_named("6.1");
  kernel.vdso = "eeee";
  store(path_,
        {program_with_id("aaaa"),
         program_with_id("bbbb"),
         program_with_id("cccc"),
         {"dddd", kernel},
         keyed(build_elf({.soname = "linux-vdso.so.1", .build_id = "eeee"}), "")},
        0);
  store(folder_ / "release", {program_with_id("aaaa")}, 0);
  RecordingWriter recording;
  recording.map(7, {0x1000, 0x2000}, "/bin/app", "\xbb\xbb");
  recording.sample({.time = 1});
  write_file(folder_ / "perf.data", recording.file());

  PruneOptions options{.keep = {folder_ / "release", folder_ / "perf.data", "dddd"},
                       .older_than = {}};
  options.dry_run = true;
  EXPECT_THAT(holdings(prune(path_, options).removed), ElementsAre(Key("cccc")));
  EXPECT_EQ(stored().size(), 5U);
  options.dry_run = false;
  EXPECT_EQ(prune(path_, options).kept, 4U);
  EXPECT_THAT(stored(), ElementsAre(Key("aaaa"), Key("bbbb"), Key("dddd"), Key("eeee")));

  options.keep = {"cccc"};
  EXPECT_EQ(thrown_by([&] { prune(path_, options); }).id, "no-such-item");
  write_file(folder_ / "perf.data", RecordingWriter().file());
  options.keep = {folder_ / "perf.data"};
  EXPECT_EQ(thrown_by([&] { prune(path_, options); }).id, "no-samples");
}

TEST_F(Bundles, PruningByAgeCountsFromTheLastTimeThatAnItemWasAdded) {
  store(path_, {program_with_id("aaaa"), program_with_id("bbbb")}, 0);
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(2);
  for (const char* key : {"aaaa", "bbbb"}) fs::last_write_time(path_ / "objects" / key, long_ago);
  store(path_, {program_with_id("bbbb")}, 0);
  const PruneOptions hour{.keep = {}, .older_than = 3600};
  EXPECT_THAT(holdings(prune(path_, hour).removed), ElementsAre(Key("aaaa")));
  for (const std::string& path : paths_under(path_)) EXPECT_FALSE(contains(path, "aa")) << path;

  store(folder_ / "b.tar.zst", {}, 0);
  EXPECT_EQ(thrown_by([&] { prune(folder_ / "b.tar.zst", hour); }).id, "no-times");
}

TEST_F(Bundles, DamageIsNamedAndPruningMendsWhatIsLeft) {
  store(path_,
        {program_with_id("aaaa"), program_with_id("bbbb"), program_with_id("cccc"),
         program_with_id("dddd")},
        0);
  fs::resize_file(path_ / "objects/aaaa/elf", 200);
  write_file(path_ / "objects/bbbb/elf", build_elf({.build_id = "ffff"}));
  fs::remove(path_ / "objects/cccc/elf");
  fs::remove(path_ / ".build-id/dd/dd");
  EXPECT_EQ(damage_of("aaaa"), "objects/aaaa/elf is cut short or damaged");
  EXPECT_EQ(damage_of("bbbb"), "objects/bbbb/elf is another file");
  EXPECT_EQ(damage_of("cccc"), "files of it are missing");
  EXPECT_EQ(damage_of("dddd"), ".build-id/dd/dd does not lead to it");
  EXPECT_THAT(thrown_by([&] { stored(); }).cure, HasSubstr("pack symbols prune"));
  prune(path_, {});
  EXPECT_THAT(stored(), ElementsAre(Key("dddd")));
}

TEST_F(Bundles, PerfSCacheIsOneAndWhatWentStaleInItIsLeftOut) {
  write_file(path_ / "usr/bin/app/aaaa/elf", build_elf({.build_id = "aaaa"}));
  write_file(path_ / "usr/bin/old/bbbb/elf", build_elf({.build_id = "ffff"}));
  write_file(path_ / "[kernel.kallsyms]/cccc/kallsyms", kallsyms_at(0x200000));
  make_symlink(path_ / ".build-id/aa/aa", "../../usr/bin/app/aaaa");
  make_symlink(path_ / ".build-id/bb/bb", "../../usr/bin/old/bbbb");
  make_symlink(path_ / ".build-id/cc/cc", "../../[kernel.kallsyms]/cccc");
  const Bundle cache = Bundle::open(path_);
  EXPECT_EQ(holdings(cache), (Holdings{{"aaaa", "/usr/bin/app names"}, {"cccc", "cccc names"}}));
  EXPECT_FALSE(cache.find("cccc")->has_link_addresses);
  EXPECT_THAT(log_.messages("damaged-bundle"), ElementsAre(HasSubstr("is another file")));

  ASSERT_TRUE(needs_perf_view(cache, path_));
  write_perf_view(cache, path_, folder_ / "view");
  EXPECT_FALSE(needs_perf_view(cache, folder_ / "view"));
  EXPECT_TRUE(fs::equivalent(folder_ / "view/.build-id/aa/aa", path_ / "usr/bin/app/aaaa"));
}

TEST_F(Bundles, NoLinkIsFollowedOutOfOne) {
  write_file(folder_ / "outside/elf", build_elf({.build_id = "aaaa"}));
  make_symlink(path_ / ".build-id/aa/aa", folder_ / "outside");
  EXPECT_THAT(stored(), IsEmpty());
  make_symlink(path_ / "objects", folder_ / "outside");
  EXPECT_EQ(thrown_by([&] { store(path_, {program_with_id("bbbb")}, 0); }).id, "foreign-file");
  EXPECT_THAT(list_directory(folder_ / "outside"), ElementsAre("elf"));
}

TEST_F(Bundles, ABuildDirectoryStandsForItsSymbols) {
  store(path_ / "symbols", {program_with_id("aaaa")}, 0);
  write_file(path_ / "build.json", std::string("{}"));
  EXPECT_EQ(store(path_, {program_with_id("bbbb")}, 0).path, path_ / "symbols");
  EXPECT_EQ(log_.messages("bundle-of-build").size(), 1U);
  EXPECT_EQ(stored().size(), 2U);
}

TEST_F(Bundles, AHoleIsNoticedAndMendedByAddingTheFileAgain) {
  const KeyedItem app =
      keyed(build_elf({.build_id = "aaaa", .sections = {{".more", "precious"}}}), "/app");
  store(path_, {app}, 0);
  const fs::path file = path_ / "objects/aaaa/elf";
  replace_file(file, replace_all(read_file(file).view(), "precious", std::string(8, '\0')));
  EXPECT_NE(symbols::damage_of(*Bundle::open(path_).find("aaaa")), "");
  EXPECT_THROW(Bundle::open(path_).sound_items(), Error);
  store(path_, {app}, 0);
  EXPECT_EQ(Bundle::open(path_).sound_items().at(0).item.elf, app.item.elf);
}

TEST_F(Bundles, WhatIsNotPackSOwnStays) {
  const std::string json = R"({"version": 1, "scripts": []})";
  const Items items{keyed(build_elf({}), "/app")};
  for (const char* name : {"bundle.json", "symfs/app", "symfs/app/notes"}) {
    const TempDir other;
    write_file(other / name, json);
    EXPECT_NE(thrown_by([&] { store_in_directory(other.path(), items); }).id, "") << name;
    EXPECT_EQ(read_file(other / name).view(), json);
  }
  write_file(path_ / "notes", json);
  EXPECT_THAT(thrown_by([&] { store(path_, items, 0); }).cause, HasSubstr("other things: notes"));
  EXPECT_EQ(thrown_by([&] { store(path_ / "notes", items, 0); }).id, "foreign-file");
  EXPECT_EQ(thrown_by([&] { Bundle::open(path_ / "notes"); }).id, "not-a-bundle");
}

TEST_F(Bundles, AnExportReplacesOnlyAnotherThatItDoesNotRead) {
  const Bundle bundle = bundle_with({program_with_id("aaaa")});
  write_file(path_, released("symbols.tar.zst"));
  EXPECT_EQ(thrown_by([&] { export_bundle(bundle, path_, 0, {path_}); }).id, "output-is-input");
  EXPECT_EQ(stored().size(), 9U);
  const uint64_t size = export_bundle(bundle, path_, 0, {});
  EXPECT_EQ(size, fs::file_size(path_));
  EXPECT_THAT(stored(), ElementsAre(Key("aaaa")));

  write_file(path_, compress({Codec::zstd, 1}, "070701, as an initrd starts"));
  for (const fs::path& other : {path_, folder_.path()}) {
    EXPECT_EQ(thrown_by([&] { export_bundle(bundle, other, 0, {}); }).id, "foreign-file");
  }
}

TEST_F(Bundles, ALargeExportDoesNotDependOnTheNumberOfThreads) {
  const KeyedItem large =
      keyed(build_elf({.build_id = "aaaa", .sections = {{".large", std::string(9 * kMiB, 'x')}}}),
            "/large");
  const Bundle bundle = bundle_with({large});
  const unsigned usual = jobs();
  set_jobs(1);
  export_bundle(bundle, folder_ / "alone", 0, {});
  set_jobs(3);
  export_bundle(bundle, path_, 0, {});
  set_jobs(usual);
  EXPECT_TRUE(read_file(folder_ / "alone") == read_file(path_));
  EXPECT_TRUE(Bundle::open(path_).find("aaaa")->elf == large.item.elf);
}

}  // namespace
}  // namespace pack::symbols::samples
