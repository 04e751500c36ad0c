#include "base/cache.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <map>

#include "base/cache_space.h"
#include "base/hash.h"
#include "base/text.h"
#include "support/diagnostics.h"

namespace pack::inline base {
namespace {

using testing::ElementsAre;

class CacheFolder : public testing::Test {
 protected:
  CacheFolder() { set("PACK_CACHE_SIZE", ""); }
  ~CacheFolder() override {
    for (const auto& [name, value] : before_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void set(const char* name, const std::string& value) {
    before_.try_emplace(name, environment(name));
    setenv(name, value.c_str(), 1);
  }

  static void age(const fs::path& path, int days) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(24 * days));
  }

  // It counts for 4 KiB.
  fs::path add(const char* folder, char digit, int days_old, const char* suffix = "") const {
    fs::path path = root / folder / (std::string(64, digit) + suffix);
    write_file(path, "data");
    age(path, days_old);
    return path;
  }

  Strings usage() const {
    Strings shares;
    for (const CacheShare& share : cache_usage(root.path())) {
      shares.push_back(fmt::format("{} {} {}", share.name, share.files, share.bytes));
    }
    return shares;
  }

  TempDir root;
  Cache cache{root.path()};

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

TEST_F(CacheFolder, IsTheFirstPlaceThatTheEnvironmentOffers) {
  set("PACK_CACHE_DIR", root / "chosen");
  set("XDG_CACHE_HOME", root / "xdg");
  set("HOME", root.path());
  set("TMPDIR", root.path());
  EXPECT_EQ(Cache::default_root(), root / "chosen");
  set("PACK_CACHE_DIR", "");
  EXPECT_EQ(Cache::default_root(), root / "xdg/pack");
  set("XDG_CACHE_HOME", "");
  EXPECT_EQ(Cache::default_root(), root / ".cache/pack");

  set("HOME", root / "absent");
  const fs::path fallback = root / fmt::format("pack-cache-{}", geteuid());
  EXPECT_EQ(Cache::default_root(), fallback);
  EXPECT_EQ(fs::status(fallback).permissions(), fs::perms::owner_all);
  fs::remove(fallback);
  make_symlink(fallback, root.path());
  EXPECT_EQ(test::thrown_by(Cache::default_root).cure, "set PACK_CACHE_DIR");
}

TEST_F(CacheFolder, MakesAValueAgainOnlyIfItIsDamaged) {
  int made = 0;
  const auto get = [&] {
    const Bytes value = cache.find_or_make("key", [&] { return Bytes(std::to_string(++made)); });
    return std::string(value.view());
  };
  EXPECT_EQ(get(), "1");
  EXPECT_EQ(get(), "1");
  write_file(root / kCachedContents / sha256("1"), "other");
  EXPECT_EQ(get(), "2");
  EXPECT_EQ(cache.find_content(sha256("2")).value().view(), "2");
}

TEST_F(CacheFolder, TrimsWhatLayLongestAndFavoursDownloads) {
  const std::vector<fs::path> first_to_go{add(kCachedContents, 'a', 60), add(kCachedPieces, 'b', 9),
                                          add(kCachedPieces, 'c', 2),
                                          add(kCachedContents, 'd', 20)};
  for (size_t gone = 0; gone < first_to_go.size(); ++gone) {
    set("PACK_CACHE_SIZE", fmt::format("{}KiB", 19 - 4 * gone));
    trim_cache(root.path());
    for (size_t i = 0; i < first_to_go.size(); ++i) {
      EXPECT_EQ(is_file(first_to_go[i]), i >= gone) << gone << " " << i;
    }
  }
}

TEST_F(CacheFolder, StoringKeepsToTheCapAndUsingKeepsAFile) {
  set("PACK_CACHE_SIZE", "10KiB");
  const std::string used = cache.store_content(Bytes("used"));
  const std::string idle = cache.store_content(Bytes("idle"));
  age(root / kCachedContents / used, 2);
  age(root / kCachedContents / idle, 1);
  ASSERT_TRUE(cache.find_content(used));
  cache.store_content(Bytes("new"));
  EXPECT_TRUE(cache.find_content(used));
  EXPECT_FALSE(cache.find_content(idle));
}

TEST_F(CacheFolder, LeavesWhatAnotherBuildIsWriting) {
  const fs::path fresh = add(kCachedContents, 'a', 0, ".1-0.tmp");
  const fs::path stale = add(kCachedContents, 'b', 2, ".1-0.tmp");
  for (const char* name : {"pack-fresh", "pack-stale"}) write_file(root / kCacheStaging / name, "");
  age(root / kCacheStaging / "pack-stale", 2);
  set("PACK_CACHE_SIZE", "0");
  trim_cache(root.path());
  EXPECT_TRUE(is_file(fresh));
  EXPECT_FALSE(is_file(stale));
  EXPECT_THAT(list_directory(root / kCacheStaging), ElementsAre("pack-fresh"));
}

TEST_F(CacheFolder, CountsAndClearsOnlyItsOwnFiles) {
  add(kCachedPieces, 'a', 0);
  add(kCachedStamps, 'a', 0);
  cache.store("key", Bytes(std::string(5000, 'x')));
  write_file(root / "apt/0123456789abcdef/lists/Packages", "list");
  const fs::path foreign = add(kCachedPieces, 'b', 0, ".txt");
  EXPECT_THAT(usage(),
              ElementsAre("pieces 1 4096", "stamps 1 4096", "downloads 2 12288", "apt 1 4096"));
  clear_cached_pieces(root.path());
  EXPECT_THAT(usage(), ElementsAre("pieces 0 0", "stamps 0 0", "downloads 2 12288", "apt 1 4096"));
  clear_cache(root.path());
  EXPECT_THAT(usage(), ElementsAre("pieces 0 0", "stamps 0 0", "downloads 0 0", "apt 0 0"));
  EXPECT_TRUE(is_file(foreign));
}

TEST_F(CacheFolder, ABadCapIsBlamedOnItsVariable) {
  EXPECT_EQ(cache_cap(), 10 * kGiB);
  set("PACK_CACHE_SIZE", "plenty");
  EXPECT_EQ(test::thrown_by(cache_cap).place.file, "PACK_CACHE_SIZE");
}

}  // namespace
}  // namespace pack::inline base
