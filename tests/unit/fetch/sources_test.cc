#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/secrets.h"
#include "fetch/host_root.h"
#include "fetch/stage.h"

namespace pack::fetch {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::StartsWith;

using FetchSources = Stage;

constexpr const char* kHashOfAbc =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr const char* kServedUrl = "https://files.invalid/abc";

TEST_F(FetchSources, KindComesFromThePrefixAndPathsStartAtTheirFile) {
  using Kind = Source::Kind;
  make_directories("sub/checkout");
  const std::vector<std::tuple<std::string, Source::Kind, std::string>> cases{
      {"a/b", Kind::path, "sub/a/b"},
      {"/a", Kind::path, "/a"},
      {"apt:libstdc++6=1:12~rc", Kind::apt, "libstdc++6=1:12~rc"},
      {kServedUrl, Kind::url, kServedUrl},
      {"pack:manifests/base.yaml", Kind::shipped, "manifests/base.yaml"},
      {"git-info:checkout", Kind::git_info, "sub/checkout"},
      {"git-info:elsewhere", Kind::git_info, "elsewhere"},
  };
  for (const auto& [text, kind, location] : cases) {
    const Source source = Source::parse(text, {"sub/m.yaml", 3});
    EXPECT_EQ(source.kind, kind) << text;
    EXPECT_EQ(source.location, location);
  }
  EXPECT_EQ(Source::parse_argument("${X}", "--tool").location, "${X}");
}

TEST_F(FetchSources, EachRefusalNamesItsLineAndCure) {
  put({{"dir/config", "abc"}, {"a.tar", tarball_of({{"bin/tool", "x"}})}});
  make_symlink(here / "dangling", "nowhere");
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  const std::vector<Strings> cases{
      {"", "", "bad-source", "the source is empty"},
      {"apt:-o", "", "bad-source", "write `apt:NAME`"},
      {"apt:a b", "", "bad-source", "names no package"},
      {"dir/confg", "", "missing-file", "did you mean `config`?"},
      {"dir\\other", "", "missing-file", "separate directories with /"},
      {"~/x", "", "missing-file", "write ${HOME} for ~"},
      {"far/away", "", "missing-file", "a relative path starts at the file"},
      {"dangling", "", "missing-file", "is a symlink that leads nowhere"},
      {"dir/config/below", "", "io-error", "cannot read dir/config/below"},
      {"dir", "", "bad-source", "name a file in it"},
      {"pipe", "", "bad-source", "use `node:`"},
      {"pack:nothing", "", "missing-file", "no file pack:nothing ships"},
      {"pack:nothing", "x", "missing-file", "no directory pack:nothing ships"},
      {"a.tar", "bin/tol", "missing-file", "did you mean `tool`?"},
      {"a.tar", "bin", "missing-file", "a.tar has no file bin"},
      {kServedUrl, "", "bad-source", "has no `sha256` beside it"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(refusal_of([&] { StagedRun().text(staged_source(row[0], row[1])); }),
                AllOf(StartsWith(row[2] + " m.yaml:7: "), HasSubstr(row[3])));
  }
}

TEST_F(FetchSources, HashIsCheckedWhereOneIsGiven) {
  put({{"right", "abc"}, {"wrong", "abd"}});
  StagedRun run;
  EXPECT_EQ(run.text(staged_source("right", "", kHashOfAbc)), "abc");
  for (const char* text : {"wrong", "pack:manifests/base.yaml"}) {
    EXPECT_THAT(refusal_of([&] { run.text(staged_source(text, "", kHashOfAbc)); }),
                AllOf(StartsWith("wrong-hash m.yaml:7"), HasSubstr(kHashOfAbc)));
  }
  EXPECT_THAT(refusal_of([&] { run.sources.root(staged_source(".", "", kHashOfAbc)); }),
              HasSubstr("remove `sha256`"));
}

TEST_F(FetchSources, SingleFileKeepsOnlyWhetherItIsExecutable) {
  write_file(here / "private", "x", 0600);
  write_file(here / "program", "x", 0700);
  StagedRun run;
  EXPECT_EQ(run.sources.file(staged_source("private")).entry.mode, 0644U);
  const FoundFile program = run.sources.file(staged_source("program"));
  EXPECT_EQ(program.entry.mode, 0755U);
  EXPECT_EQ(program.path.str(), (here / "program").native());
}

TEST_F(FetchSources, MembersArePickedByPathOrByLikelihood) {
  put({{"k.tar", tarball_of({{"k-1/lib/a.ko", "A"}, {"k-1/lib/b.ko", "B"}})}});
  StagedRun run;
  EXPECT_EQ(run.text(staged_source("k.tar", "k-1/lib/a.ko")), "A");
  EXPECT_EQ(run.text(staged_source("k.tar/k-1/lib/a.ko")), "A");
  EXPECT_EQ(run.text(staged_source("k.tar/lib/b.ko")), "B");
  EXPECT_TRUE(run.sources.exists(staged_source("k.tar/lib/b.ko")));
  EXPECT_FALSE(run.sources.exists(staged_source("k.tar/lib/c.ko")));
  EXPECT_THAT(run.sources.root(staged_source("k.tar", "k-1/lib"))->list("/"),
              ElementsAre("a.ko", "b.ko"));

  const Source whole = staged_source("k.tar");
  EXPECT_EQ(run.sources.file(whole, {"none", "k-1", "k-1/lib/b.ko", "k-1/lib/a.ko"}).name,
            "/k-1/lib/b.ko in k.tar");
  EXPECT_EQ(refusal_of([&] { run.sources.file(whole, {"perf"}); }),
            "bad-source m.yaml:7: k.tar holds many files, but not perf\n  add `path:` to pick one");
}

TEST_F(FetchSources, ShippedScriptsAreExecutable) {
  StagedRun run;
  const Source overlay = staged_source("pack:rootfs-overlays/base");
  EXPECT_TRUE(run.sources.has_members(overlay));
  EXPECT_EQ(run.sources.root(overlay)->load(ImagePath("init")).mode, 0755U);
  EXPECT_EQ(run.sources.file(staged_source("pack:manifests/base.yaml")).entry.mode, 0644U);
  EXPECT_TRUE(run.context.inputs.files().contains("pack:rootfs-overlays/base/init"));
}

TEST_F(FetchSources, DownloadIsCheckedCachedAndRecordedWithoutItsPassword) {
  const std::string url = "https://me:secret@files.invalid/abc";
  const Source source = staged_source(url, "", kHashOfAbc);
  served[url] = "tampered";
  EXPECT_THAT(refusal_of([&] { StagedRun().text(source); }),
              StartsWith("wrong-hash m.yaml:7: https://files.invalid/abc has the wrong"));
  EXPECT_THAT(refusal_of([&] { StagedRun({.offline = true}).text(source); }),
              StartsWith("not-in-cache m.yaml:7"));
  served[url] = "abc";
  EXPECT_EQ(StagedRun().text(source), "abc");

  served.clear();
  StagedRun offline({.offline = true});
  EXPECT_EQ(offline.text(source), "abc");
  EXPECT_THAT(offline.context.inputs.remotes(),
              ElementsAre(Remote{kServedUrl, kHashOfAbc, kServedUrl}));
}

TEST(FetchUrls, CredentialsAndLoopbackAreToldFromTheHostPartAlone) {
  EXPECT_EQ(without_credentials("https://a:b@c@files.invalid/x@y"), "https://files.invalid/x@y");
  EXPECT_EQ(without_credentials("a@b"), "a@b");
  EXPECT_EQ(without_credentials("https://files.invalid:8/x?sig=a@b#c"),
            "https://files.invalid:8/x");
  EXPECT_EQ(without_credentials("https://a:b/c@files.invalid/x"), "https://files.invalid/x");
  const Variables variables({{"CI_TOKEN", "made-up-secret"}}, nullptr);
  EXPECT_EQ(Source::parse("https://files.invalid/${CI_TOKEN}/x", {}, variables).str(),
            "https://files.invalid/***/x");
  const Node vars = parse_yaml("{API_KEY: in-the-vars, SECRET_URL: 'https://b.invalid/t0k'}", "m");
  EXPECT_EQ(Source::parse("https://a.invalid/${API_KEY}", {}, variables.with(&vars)).str(),
            "https://a.invalid/***");
  EXPECT_EQ(Source::parse("${SECRET_URL}/x", {}, variables.with(&vars)).str(), "https://***/x");
  EXPECT_NE(remote_of_url("https://b.invalid/t0k/x", "aa").scope,
            remote_of_url("https://b.invalid/t0k/x", "bb").scope);
  EXPECT_EQ(without_secrets(Source::parse("https:/me:mistyped@a.invalid", {}).str()),
            "https:/me:***a.invalid");
  EXPECT_TRUE(is_loopback_url("http://me@localhost:80/x"));
  EXPECT_TRUE(is_loopback_url("https://[::1]/x"));
  EXPECT_FALSE(is_loopback_url("http://localhost.invalid/x"));
  EXPECT_FALSE(is_loopback_url("http://localhost:x@files.invalid/x"));
}

TEST(FetchUrls, OnlyHttpsIsDownloaded) {
  const TempDir folder;
  write_file(folder / "file", "x");
  EXPECT_THAT(refusal_of([&] { download("file://" + (folder / "file").native()); }),
              AllOf(StartsWith("bad-source"), HasSubstr("is not an https:// URL")));
}

TEST_F(FetchSources, GitInfoNamesTheRevisionAndDependsOnItsRefs) {
  put({{".git/HEAD", ""}, {".git/refs/heads/main", ""}});
  programs["git"] = [&](const Command& /*command*/) {
    return Outcome{0, false, "f00d\nmain\n" + (here / ".git").native() + "\n", ""};
  };
  StagedRun run;
  EXPECT_EQ(run.text(staged_source("git-info:.")),
            "{\n    \"git_branch\": \"main\",\n    \"git_revision\": \"f00d\"\n}");
  EXPECT_THAT(run.context.inputs.dependencies({}),
              ElementsAre(here / ".git/HEAD", here / ".git/refs/heads/main"));
  EXPECT_THAT(refusal_of([&] { run.text(staged_source("git-info:.", "", kHashOfAbc)); }),
              StartsWith("wrong-hash m.yaml:7"));

  programs["git"] = [](const Command& /*command*/) { return Outcome{128, false, "", "fatal: no"}; };
  EXPECT_THAT(StagedRun().text(staged_source("git-info:.")),
              HasSubstr("\"git_revision\": \"unknown\""));
  EXPECT_THAT(logged("no-revision"), HasSubstr("| fatal: no"));
}

TEST_F(FetchSources, HostDirectoryKeepsLinksAndModesButNotTheUmask) {
  put({{"root/a", "x"}, {"root/open", "y"}});
  fs::permissions("root/a", fs::perms{04775});
  fs::permissions("root/open", fs::perms{0666});
  fs::create_hard_link("root/a", "root/b");
  make_symlink(here / "root/sub/link", "/a");
  Inputs inputs(".");
  const HostRoot root("root", inputs);
  const Tree tree = read_all(root, ImagePath());
  EXPECT_EQ(tree.size(), 5U);
  EXPECT_EQ(tree.follow("/a")->mode, 04755U);
  EXPECT_EQ(tree.follow("/open")->mode, 0666U);
  EXPECT_NE(tree.follow("/a")->link_group, 0U);
  EXPECT_EQ(tree.follow("/a")->link_group, tree.follow("/b")->link_group);
  EXPECT_EQ(root.read("/sub/link")->view(), "x");
}

TEST_F(FetchSources, OwnOutputsAreHiddenWithFoldersThatHoldNothingElse) {
  put({{"out/app/image", ""}, {"mixed/app/image", ""}, {"mixed/notes", ""}, {"outer", ""}});
  Inputs inputs(".");
  HostRoot root(".", inputs);
  root.hide({here / "out/app", here / "mixed/app"});
  EXPECT_THAT(root.list("/"), ElementsAre("mixed", "outer"));
  EXPECT_THAT(root.list("/mixed"), ElementsAre("notes"));
}

TEST_F(FetchSources, InputsAreNamedFromTheProjectAndWatchedForChange) {
  put({{"app/a", "1"}, {"shared/b", "2"}});
  Inputs inputs("app");
  inputs.read(here / "app/a");
  inputs.read("shared/b");
  EXPECT_THAT(inputs.files(), ElementsAre(Key("../shared/b"), Key("a")));
  EXPECT_EQ(inputs.name_of("/usr/lib/x"), "/usr/lib/x");

  inputs.watch_name("lib/absent");
  inputs.watch_name("absent");
  EXPECT_THAT(inputs.dependencies({here / "out"}),
              ElementsAre(here / "app/a", here / "lib", here / "shared/b"));

  EXPECT_EQ(refusal_of([&] { inputs.require_unchanged(); }), "");
  ASSERT_EQ(truncate("shared/b", 5), 0);
  EXPECT_EQ(inputs.read("shared/b").view(), "2");
  EXPECT_THAT(refusal_of([&] { inputs.require_unchanged(); }),
              StartsWith("input-changed shared/b"));
}

TEST_F(Stage, TwoBuildsBothEndUpInTheLockFile) {
  LockFile first("m.lock");
  LockFile second("m.lock");
  first.record(remote_of_url("https://files.invalid/get?id=1", sha256("one")));
  second.record(remote_of_url("https://files.invalid/get?id=2", sha256("two")));
  first.save();
  second.save();
  LockFile locked("m.lock", true);
  for (const char* text : {"one", "two"}) {
    EXPECT_NO_THROW(locked.record(remote_of_url("https://files.invalid/get?new", sha256(text))));
  }
}

TEST_F(Stage, AnOldLockFileKeepsItsPinsAndLosesItsTokens) {
  const std::string url = "https://files.invalid/x?sig=made-up";
  put({{"m.lock",
        fmt::format(
            R"({{"version": 1, "sources": [{{"source": "{0}", "url": "{0}", "sha256": "{1}"}}]}})",
            url, sha256("x"))}});
  EXPECT_NO_THROW(LockFile("m.lock", true).record(remote_of_url(url, sha256("x"))));
  LockFile("m.lock").save();
  EXPECT_THAT(text_of("m.lock"),
              testing::AllOf(HasSubstr(sha256("x")), testing::Not(HasSubstr("made-up"))));
}

}  // namespace
}  // namespace pack::fetch
