#include "base/hash.h"
#include "fetch/stage.h"
#include "fetch/sysroot.h"

namespace pack::fetch {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class FetchPackages : public Stage {
 protected:
  // Reads /file of the package in a run of its own, which saves the lock file.
  static std::string fetch(const std::string& request, const StagedRun::Options& options = {}) {
    StagedRun run(options);
    std::string text = run.text(staged_source("apt:" + request, "file"));
    run.context.lock.save();
    return text;
  }

  static std::string refusal(const std::string& request, const StagedRun::Options& options = {}) {
    return refusal_of([&] { fetch(request, options); });
  }

  // The directory of apt's private state, which holds the file that `-c` names.
  fs::path state() const { return fs::path(apt.last_argv.at(3)).parent_path(); }
  void age_lists() const {
    fs::last_write_time(state() / "updated",
                        fs::file_time_type::clock::now() - std::chrono::hours(7));
  }
};

TEST_F(FetchPackages, PackageIsPinnedAndFetchedOnce) {
  const std::string deb = apt.publish("hello", "1.0", {{"file", "one"}});
  EXPECT_EQ(fetch("hello"), "one");
  programs.erase("apt-cache");
  EXPECT_EQ(fetch("hello"), "one");
  EXPECT_EQ(fetch("hello", {.offline = true}), "one");
  EXPECT_EQ(apt.updates, 1);
  EXPECT_EQ(apt.downloads, 1);
  EXPECT_EQ(LockFile("m.lock", true).required("apt:hello", "amd64"),
            (Remote{"apt:hello", sha256(deb), "https://mirror.invalid/hello.deb", "amd64", "hello",
                    "1.0", "amd64"}));
}

TEST_F(FetchPackages, LockedRunKeepsItsVersionAndPlainRunSaysWhatChanged) {
  apt.publish("hello", "1.0", {{"file", "one"}});
  fetch("hello");
  apt.publish("hello", "2.0", {{"file", "two"}});
  age_lists();
  EXPECT_EQ(fetch("hello", {.locked = true}), "one");
  EXPECT_EQ(fetch("hello"), "two");
  EXPECT_THAT(logged("lock-updated"), AllOf(HasSubstr("is now 2.0"), HasSubstr("it was 1.0")));
  EXPECT_EQ(fetch("hello=1.0"), "one");
}

TEST_F(FetchPackages, FreshListsAreUpdatedWhenTheyProveWrong) {
  apt.publish("first", "1", {{"file", ""}});
  apt.publish("hello", "1.0", {{"file", "one"}});
  fetch("first");
  apt.archive.clear();
  apt.publish("hello", "2.0", {{"file", "two"}});
  EXPECT_EQ(fetch("hello"), "two");
  apt.publish("new", "1", {{"file", "new"}});
  EXPECT_EQ(fetch("new"), "new");
  EXPECT_EQ(apt.updates, 3);
}

TEST_F(FetchPackages, LockedVersionThatIsGoneEverywhereIsAnError) {
  apt.publish("hello", "1.0", {{"file", "one"}});
  fetch("hello");
  remove_tree(top / "cache");
  apt.archive.clear();
  EXPECT_THAT(refusal("hello", {.locked = true, .offline = true}),
              StartsWith("not-in-cache m.yaml:7: hello=1.0 is not in the cache"));
  EXPECT_THAT(
      refusal("hello", {.locked = true}),
      AllOf(StartsWith("not-in-cache m.yaml:7: hello 1.0 is neither"), HasSubstr("snapshot")));
}

TEST_F(FetchPackages, UnknownNamesAndVersionsGetTheNearestOne) {
  apt.publish("hello", "1.0");
  EXPECT_THAT(refusal("hello", {.offline = true}), HasSubstr("build once without --offline"));
  EXPECT_THAT(refusal("helo"),
              AllOf(StartsWith("no-package m.yaml:7"), HasSubstr("did you mean `hello`?")));
  EXPECT_THAT(refusal("hello=9"), HasSubstr("it has version 1.0"));
  EXPECT_THAT(refusal_of([] { StagedRun().text(staged_source("apt:hello")); }),
              HasSubstr("add `path:` to pick one"));
}

TEST_F(FetchPackages, FailuresOfAptAreQuoted) {
  apt.publish("hello", "1.0");
  apt.update_error = "E: not signed\n";
  EXPECT_THAT(refusal("hello"),
              AllOf(StartsWith("apt-failed m.yaml:7"), HasSubstr("| E: not signed")));

  apt.update_error.clear();
  programs["apt-get"] = [&](const Command& command) {
    return has(command.argv, "download") ? Outcome{100, false, "", "E: Hash Sum mismatch\n"}
                                         : apt.answer(command);
  };
  EXPECT_EQ(refusal("hello"),
            "apt-failed m.yaml:7: apt cannot download hello=1.0\n  | E: Hash Sum mismatch");

  age_lists();
  programs["apt-cache"] = [](const Command& /*command*/) {
    return Outcome{0, false, "Package: hello\n", ""};
  };
  EXPECT_THAT(refusal("hello"), HasSubstr("gives no SHA-256 for hello"));
}

TEST_F(FetchPackages, OwnSettingsReplaceTheSourcesAndKeysOfTheHost) {
  apt.publish("hello", "1.0", {{"file", "one"}});
  put({{"key", "-----BEGIN"}});
  fetch("hello", {.arch = Arch::aarch64, .apt = {{"sid", "", "key", {"main", "contrib"}}}});
  EXPECT_EQ(
      text_of(state() / "sources/pack.sources"),
      "Types: deb\nURIs: https://mirror.invalid/debian\nSuites: sid\nComponents: main contrib\n");
  EXPECT_EQ(text_of(state() / "keys/pack0.asc"), "-----BEGIN");
  for (const std::string& option :
       Strings{"APT::Architecture=arm64", "Dir::Etc::SourceList=/dev/null",
               "Dir::Etc::Trusted=/dev/null", "Dir::Etc::Preferences=/dev/null",
               "Dir::Etc::TrustedParts=" + (state() / "keys").native()}) {
    EXPECT_THAT(apt.last_argv, Contains(option));
  }
  EXPECT_TRUE(LockFile("m.lock").pins("apt:hello", "arm64 sid"));

  EXPECT_THAT(refusal("hello", {.apt = {{"sid\nTrusted: yes", "", "", {}}}}),
              StartsWith("bad-value"));
  apt.host_sources.clear();
  EXPECT_THAT(refusal("hello", {.apt = {{"sid", "", "", {}}}}), HasSubstr("set `apt.mirror`"));
}

TEST_F(FetchPackages, ANamedSuiteKeepsItsUpdates) {
  apt.host_sources += "https://mirror.invalid/secure stable-security\n";
  EXPECT_EQ(AptSources(AptSettings{{"trixie"}}).list,
            "Types: deb\nURIs: https://mirror.invalid/debian\nSuites: trixie trixie-updates\n"
            "Components: main\n\n"
            "Types: deb\nURIs: https://mirror.invalid/secure\nSuites: trixie-security\n"
            "Components: main\n");
  EXPECT_THAT(
      AptSources(AptSettings{{"trixie", "https://snapshot.invalid/x"}, {"./", "/repo"}}).list,
      AllOf(testing::Not(HasSubstr("security")), HasSubstr("Suites: trixie\n"),
            HasSubstr("URIs: file:/repo\n")));
  EXPECT_THAT(logged("no-security-updates"), HasSubstr("gets none"));
  EXPECT_THAT(AptSources(AptSettings{{"trixie", "https://mirror.invalid/debian/"}}).list,
              HasSubstr("Suites: trixie-security\n"));
  put({{"debian-security/dists/trixie-security/InRelease", ""}});
  EXPECT_THAT(AptSources(AptSettings{{"trixie", "debian"}}).list,
              HasSubstr("/debian-security\nSuites: trixie-security\n"));
}

TEST_F(FetchPackages, AMirrorsLoginStaysOutOfTheCache) {
  apt.publish("hello", "1.0", {{"file", "one"}});
  EXPECT_EQ(fetch("hello", {.apt = {{"sid", "https://ci:hunter22@mirror.invalid/d"}}}), "one");
  EXPECT_THAT(text_of(state() / "sources/pack.sources"), HasSubstr("https://mirror.invalid/d\n"));
  EXPECT_EQ(AptSources(AptSettings{{"sid", "https://ci:hunter22@mirror.invalid/d"}}).logins,
            "machine https://mirror.invalid/d login ci password hunter22\n");
}

TEST_F(FetchPackages, LocalRepositoryIsReadAnewEachTimeEvenOffline) {
  const StagedRun::Options local{.offline = true, .apt = {{"./", "my repo", "", {}}}};
  apt.publish("hello", "1.0", {{"file", "one"}});
  EXPECT_EQ(fetch("hello", local), "one");
  apt.publish("hello", "2.0", {{"file", "two"}});
  EXPECT_EQ(fetch("hello", local), "two");
  EXPECT_THAT(text_of(state() / "sources/pack.sources"),
              AllOf(HasSubstr("URIs: file:/"), testing::EndsWith("/my%20repo\nSuites: ./\n")));
}

TEST_F(FetchPackages, SysrootFetchesOnlyLibraryPackagesAndOnlyAsFarAsItSearches) {
  apt.publish("app", "1", {}, "perl, libx-common, liba1 (>= 2) | libother, zlib1g:any");
  apt.publish("liba1", "2", {{"a", ""}}, "libb1 (= 0.1), zlib1g");
  apt.publish("zlib1g", "1", {{"z", ""}});
  apt.publish("libb1", "1", {{"b", ""}}, "liba1");
  StagedRun run;
  Sysroot sysroot(run.sources, {staged_source("apt:app")});
  const auto holds = [](const char* name) {
    return [name](const Root& root) { return root->walk(name).found(); };
  };
  EXPECT_FALSE(sysroot.search_named(holds("a")));
  EXPECT_TRUE(sysroot.search(holds("a")));
  EXPECT_EQ(apt.downloads, 2);
  EXPECT_TRUE(sysroot.search(holds("b")));
  EXPECT_FALSE(sysroot.search(holds("c")));
  EXPECT_EQ(apt.downloads, 4);
  EXPECT_EQ(sysroot.describe(), "apt:app");
}

using FetchLockFile = Stage;

TEST_F(FetchLockFile, UnusedPinsStayAndDriftIsRefused) {
  const Remote first{"first", std::string(64, 'a')};
  EXPECT_THAT(refusal_of([&] { LockFile("m.lock", true).record(first); }),
              StartsWith("not-as-locked --locked: m.lock does not exist"));
  for (const Remote& remote : {first, Remote{"second", std::string(64, 'b')}}) {
    LockFile lock("m.lock");
    lock.record(remote);
    lock.save();
  }
  LockFile locked("m.lock", true);
  EXPECT_EQ(locked.required("first", ""), first);
  EXPECT_THAT(refusal_of([&] { locked.required("first", "arm64"); }),
              HasSubstr("does not pin first"));
  EXPECT_THAT(refusal_of([&] {
                locked.record({"first", std::string(64, 'c')});
              }),
              AllOf(StartsWith("not-as-locked"), HasSubstr("locked: SHA-256 aaaa"),
                    HasSubstr("found:  SHA-256 cccc")));
}

TEST_F(FetchLockFile, NothingIsWrittenWithoutPins) {
  put({{"other", ""}});
  LockFile("m.lock").save();
  EXPECT_THAT(list_directory("."), ElementsAre("other"));
  EXPECT_THAT(refusal_of([] { LockFile("", true).save(); }),
              StartsWith("usage --locked needs a lock file"));
}

TEST_F(FetchLockFile, DamagedAndNewerFilesAreRefused) {
  const std::vector<Strings> cases{
      {R"({"version": 2})", "newer-format"},
      {R"({"version": 1, "sources": [{"source": "a", "sha256": "../x"}]})", "damaged-lock-file"},
      {R"({"version": 1, "sources": [{"package": "-o", "sha256": ")" + std::string(64, 'a') +
           "\"}]}",
       "damaged-lock-file"},
  };
  for (const Strings& row : cases) {
    put({{"m.lock", row[0]}});
    EXPECT_THAT(refusal_of([] { LockFile("m.lock").save(); }), StartsWith(row[1]));
  }
}

}  // namespace
}  // namespace pack::fetch
