// The table of checks, and those that judge the archive and what ships in it.

#include "base/hash.h"
#include "support/diagnostics.h"
#include "verify/checked_image.h"

namespace pack::test {
namespace {

using ArchiveChecks = CheckedImage;
using verify::PerfExpectation;

TEST_F(ArchiveChecks, TheJsonTellsWhatWasNotAskedFromWhatIsNotKnown) {
  const Json json = verify::checks_to_json(verify::run_checks(subject_), false);
  std::map<std::string, Strings> ids;
  for (const Json& row : json["checks"].items()) {
    ids[row["verdict"].text() + " " + row["status"].text()].push_back(row["id"].text());
  }
  EXPECT_EQ(ids.size(), 4U);
  EXPECT_EQ(ids["no fail"], Strings{"init"});
  EXPECT_EQ(join(ids["unknown skip"], " "), "unpack decompressors console");
  EXPECT_EQ(join(ids["yes pass"], " "),
            "scripts programs libraries links unwind permissions attributes");
  EXPECT_EQ(join(ids["none skip"], " "),
            "root modules kernel-config perf no-profiler index bundle kernel-symbols contents "
            "limits igvm boot boot-stacks boot-tools boot-init");
}

TEST_F(ArchiveChecks, AnAllowedFailureWarnsAndIsStillBroken) {
  EXPECT_FALSE(verify::all_passed(verify::run_checks(subject_)));
  subject_.allowed_failures = {"init"};
  const std::vector<verify::CheckResult> checks = verify::run_checks(subject_);
  EXPECT_TRUE(verify::all_passed(checks));
  EXPECT_THAT(outcome_of(checks, "init"), ends_as("no warn", "there is no /init"));
  EXPECT_EQ(checks.at(3).findings.at(0).id, "check-init");

  subject_.allowed_failures = {"perf"};
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("perf"), ends_as("no fail", ""));
}

TEST(CheckTable, OnlySomeChecksMayBeAllowedToFail) {
  const auto refusal = [](const char* id) {
    return thrown_by([&] { verify::require_waivable(id); });
  };
  EXPECT_EQ(refusal("links").id, "");
  EXPECT_EQ(refusal("no-profiler").cause, "the check `no-profiler` cannot be allowed to fail");
  EXPECT_EQ(refusal("lnks").id, "unknown-check");
  EXPECT_EQ(refusal("lnks").cure, "did you mean `links`?");
}

TEST_F(ArchiveChecks, AMessageGivesASharedCureOnceAndCountsTheRest) {
  for (const char* path : {"/a", "/b", "/c"}) put_text(path, "", 0666);
  const std::vector<verify::CheckResult> checks = verify::run_checks(subject_);
  EXPECT_EQ(std::ranges::find(checks, "permissions", &verify::CheckResult::id)->message(2),
            "/a is world-writable\n/b is world-writable\n"
            "  if that is not meant, give it another `mode`\nand 1 more; -v shows them all");
}

TEST_F(ArchiveChecks, PermissionsNamesAFileOnceWhateverItsLinks) {
  put("/tmp", Entry::dir(01777));
  EXPECT_EQ(check("permissions"), "yes pass: nothing is setuid or world-writable");
  Entry shared = Entry::file(Bytes("x"), 06755);
  shared.link_group = new_link_group();
  for (const char* path : {"/bin/a", "/bin/b", "/sbin/box"}) put(path, shared);
  EXPECT_THAT(check("permissions"),
              testing::StartsWith("no warn: /bin/a (also named /sbin/box, /bin/b) is setuid\n"
                                  "/bin/a (also named /sbin/box, /bin/b) is setgid\n  if"));
}

TEST_F(ArchiveChecks, UnpackFailsWhereTheKernelWouldStop) {
  put_text("/file", "data");
  const std::string image = initrd_of(tree_);
  read_back(image);
  EXPECT_EQ(check("unpack"), "yes pass: 4 entries in 1 segment");
  read_back(image + "junk");
  EXPECT_THAT(check("unpack"), ends_as("no fail", fmt::format("at byte {}, ", image.size())));
  EXPECT_THAT(check("unpack"), testing::HasSubstr("\n  remove it; only zeros"));
}

TEST_F(ArchiveChecks, AMalformedHeaderFailsUnlessTheKernelIsKnownToBeOlder) {
  put_text("/file", "data");
  read_back(initrd_of(tree_).replace(46, 8, "0       "));
  EXPECT_THAT(check("unpack"), ends_as("no fail", "`mtime`"));
  subject_.kernel = &kernel_;
  for (const auto& [release, outcome] :
       {std::pair("", "no fail"), {"7.2.0", "no fail"}, {"7.1.9", "no warn"}}) {
    kernel_.release = release;
    EXPECT_THAT(check("unpack"), ends_as(outcome, "`mtime`")) << release;
  }
}

TEST_F(ArchiveChecks, EachCodecNeedsItsDecompressor) {
  subject_.codecs = {Codec::none, Codec::xz};
  configure("BLK_DEV_INITRD RD_XZ");
  EXPECT_EQ(check("decompressors"), "yes pass: the kernel unpacks xz");
  configure("BLK_DEV_INITRD RD_GZIP");
  EXPECT_EQ(check("decompressors"),
            "no fail: the kernel cannot unpack xz\n"
            "  set CONFIG_RD_XZ=y, or choose another compression: gzip, none");
  configure("BLK_DEV_INITRD", false);
  EXPECT_THAT(check("decompressors"), ends_as("unknown warn", "whether the kernel unpacks xz"));
  configure("RD_XZ=n", false);
  EXPECT_THAT(check("decompressors"), ends_as("no fail", "whether the kernel unpacks an initrd"));
}

TEST_F(ArchiveChecks, AManifestAllowsMoreFilesAndOtherStripping) {
  put("/app", build_elf({.stripped = true}));
  put_text("/motd", "hello", 0644);
  verify::Expectation& manifest = subject_.expectations.emplace_back();
  manifest.source = "m.yaml";
  manifest.entries[ImagePath("/app")] = {Entry::file(build_elf({}), 0755), ""};
  EXPECT_THAT(check("contents"), ends_as("no warn", "not in m.yaml: /motd"));
  manifest.entries[ImagePath("/motd")] = {Entry::file(Bytes("hello")), ""};
  EXPECT_EQ(check("contents"), "yes pass: the image agrees with m.yaml");
  put_text("/motd", "other", 0600);
  EXPECT_THAT(check("contents"), ends_as("no fail", "from m.yaml: mode 0644 -> 0600, content"));
  put("/app", build_elf({.functions = {{"main", std::string(16, '\x90')}}}));
  EXPECT_THAT(check("contents"), ends_as("no fail", "/app differs from m.yaml: content"));
  remove("/app");
  EXPECT_THAT(check("contents"), ends_as("no fail", "/app is in m.yaml, but not in the image"));
}

TEST_F(ArchiveChecks, ARecordAllowsNothingElse) {
  put_text("/motd", "hello", 0644);
  read_back(initrd_of(tree_));
  subject_.expectations = {{"build.json",
                            {{ImagePath("/motd"), {Entry::file(Bytes()), sha256("hello")}}},
                            sha256(subject_.image)}};
  EXPECT_EQ(check("contents"), "yes pass: the image agrees with build.json");
  read_back(initrd_of(tree_, Codec::gzip));
  EXPECT_THAT(check("contents"), ends_as("no warn", "the right files, but not the bytes"));
  put_text("/motd", "jello", 0644);
  put_text("/more", "");
  read_back(initrd_of(tree_));
  EXPECT_THAT(check("contents"), ends_as("no fail", "content\nnot in build.json: /more"));
}

TEST_F(ArchiveChecks, LimitsHoldToTheByte) {
  put_text("/file", std::string(2048, 'x'));
  subject_.limits = {1024, 2048};
  EXPECT_THAT(check("limits"), ends_as("unknown skip", "its size is not known"));
  subject_.image_size = 1024;
  EXPECT_EQ(check("limits"), "yes pass: image 1.0 KiB of 1.0 KiB, unpacked 2.0 KiB of 2.0 KiB");
  subject_.limits.unpacked = 2047;
  EXPECT_THAT(check("limits"), ends_as("no fail", "over `limits.unpacked`"));
}

TEST_F(ArchiveChecks, PerfMustBeThereAndFitTheImage) {
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("perf"), ends_as("no fail", "there is no perf in the image"));
  put("/usr/bin/perf", program_saying(kPerfWords), 0644);
  EXPECT_THAT(check("perf"), ends_as("no fail", "/usr/bin/perf is not executable"));
  put("/usr/bin/perf", program_saying(kPerfWords, EM_PPC64));
  EXPECT_EQ(check("perf"), "yes pass: /usr/bin/perf is a static perf for 64-bit ELF machine 21");
  subject_.arch = Arch::x86_64;
  EXPECT_THAT(check("perf"), ends_as("no fail", "is for another architecture"));
}

TEST_F(ArchiveChecks, TraceMustBeAPerfThatHasIt) {
  subject_.perf = PerfExpectation::present;
  put("/usr/bin/perf", program_saying(kPerfWords));
  link("/usr/bin/trace", "gone");
  EXPECT_THAT(check("perf"), ends_as("no fail", "trace is not an executable file"));
  put_text("/usr/bin/trace", "#!/bin/sh\n");
  EXPECT_THAT(check("perf"), ends_as("no fail", "trace is not perf but a script"));
  link("/usr/bin/trace", "perf");
  EXPECT_THAT(check("perf"), ends_as("no fail", "built without `trace`"));
  put("/usr/bin/perf", program_saying(std::string(kPerfWords) + kTraceWords));
  EXPECT_EQ(check("perf"), "yes pass: /usr/bin/perf is a static perf for x86_64, with trace");
}

TEST_F(ArchiveChecks, TheGateFindsAToolByItsContents) {
  subject_.perf = PerfExpectation::absent;
  put("/usr/bin/perf", program_saying("not that perf"));
  const std::string clean = initrd_of(tree_);
  read_back(clean);
  EXPECT_EQ(check("no-profiler"),
            "yes pass: no profiler, tracer or debugger among 1 file; no shell ships");

  put("/usr/bin/perf", program_saying(kStraceWords));
  const std::string dirty = initrd_of(tree_);
  read_back(dirty);
  EXPECT_THAT(check("no-profiler"), ends_as("no fail", "/usr/bin/perf is strace\n"));
  read_back(dirty + clean);
  EXPECT_THAT(check("no-profiler"), ends_as("no fail", "is strace; it is overwritten"));
  put_text("/inner", dirty);
  read_back(initrd_of(tree_));
  EXPECT_THAT(check("no-profiler"), ends_as("no fail", "/inner holds strace"));
}

TEST_F(ArchiveChecks, TheGateFailsOnWhatItCannotRead) {
  subject_.perf = PerfExpectation::absent;
  read_back(initrd_of(tree_) + "junk");
  EXPECT_THAT(check("no-profiler"), ends_as("unknown fail", "part of the image cannot be read"));
  put_text("/cut.gz", compress({Codec::gzip, 1}, "some text").substr(0, 14));
  read_back(initrd_of(tree_));
  EXPECT_THAT(check("no-profiler"),
              ends_as("unknown fail", "nothing says what /cut.gz holds: a stream is cut short"));
}

}  // namespace
}  // namespace pack::test
