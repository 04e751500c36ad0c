#include <gmock/gmock.h>
#include <sys/stat.h>

#include "formats/archive/initrd.h"

namespace pack::inline formats {
namespace {

using Kind = UnpackProblem::Kind;
using Kinds = std::vector<Kind>;

std::string padded(std::string text) {
  text.resize(align_up(text.size(), 4));
  return text;
}

std::string member(const std::string& name, unsigned mode, const std::string& data = "",
                   unsigned links = 1) {
  const std::string header =
      fmt::format("070701{0:08x}{1:08x}{0:08x}{0:08x}{2:08x}{0:08x}{3:08x}{0:032x}{4:08x}{0:08x}",
                  0, mode, links, data.size(), name.size() + 1);
  return padded(header + name + '\0') + padded(data);
}

std::string dir(const std::string& name) {
  return member(name, S_IFDIR | 0755);
}
std::string file(const std::string& name) {
  return member(name, S_IFREG | 0644, "data");
}
std::string link(const std::string& name, const std::string& target) {
  return member(name, S_IFLNK | 0777, target);
}

Kinds problems_of(const std::string& archive) {
  Kinds kinds;
  for (const UnpackProblem& problem : read_initrd(Bytes(archive), "image").problems) {
    kinds.push_back(problem.kind);
  }
  return kinds;
}

TEST(UnpackProblems, ASkippedSymlinkIsHarmlessUnlessItStoodForAFile) {
  const std::string full = dir("lib") + file("lib/kept");
  EXPECT_EQ(problems_of(full + link("lib", "usr") + dir("usr")), Kinds{Kind::ignores});
  EXPECT_EQ(problems_of(full + link("lib", "usr") + file("usr")), Kinds{Kind::drops});
  EXPECT_EQ(problems_of(full + file("lib")), Kinds{Kind::drops});
  EXPECT_EQ(problems_of(full + link("gone/lib", "/lib")), Kinds{Kind::drops});
}

TEST(UnpackProblems, AFileThatCountedOnASkippedSymlinkIsLost) {
  EXPECT_EQ(problems_of(dir("lib") + file("lib/kept") + dir("usr") + dir("usr/sub") +
                        link("lib", "usr") + file("lib/sub/lost")),
            (Kinds{Kind::ignores, Kind::drops}));
}

TEST(UnpackProblems, AnEntryThatComesAgainIsNotLost) {
  EXPECT_EQ(problems_of(file("./a/x") + dir("a") + file("a/x")), Kinds{Kind::ignores});
  EXPECT_EQ(problems_of(file("a/x") + dir("a") + dir("a/x")), Kinds{Kind::drops});
  EXPECT_EQ(problems_of(member("a/x", S_IFREG | 0644, "shared", 2) + dir("a") + file("a/x")),
            Kinds{Kind::drops});
}

TEST(UnpackProblems, ASkippedDirectoryIsHarmlessIfItIsThere) {
  // OpenHCL's script writes `dir /` with an empty name.
  EXPECT_EQ(problems_of(dir("")), Kinds{Kind::ignores});
  EXPECT_EQ(problems_of(dir("gone/a")), Kinds{Kind::drops});
}

TEST(UnpackProblems, EveryHeaderFieldMustBeEightHexadecimalDigits) {
  const std::string good = file("abcdefghi");
  EXPECT_EQ(problems_of(good), Kinds{});
  // Older kernels take the 0x, so that nothing else about the entry changes.
  for (size_t field = 0; field < 13; ++field) {
    std::string bad = good;
    bad[6 + 8 * field + 1] = 'x';
    EXPECT_EQ(problems_of(bad + bad), Kinds{Kind::stops_since_7_2}) << field;
    EXPECT_EQ(read_initrd(Bytes(bad), "image").tree.read("/abcdefghi")->view(), "data");
  }
  std::string trailer = member("TRAILER!!!", 0);
  trailer[109] = ' ';
  EXPECT_EQ(problems_of(good + trailer), Kinds{Kind::stops_since_7_2});
}

TEST(UnpackProblems, EachHasItsPlaceCauseAndCure) {
  const std::string first = file("first");
  std::string summed = file("f");
  summed[5] = '2';
  std::string commented = compress({Codec::gzip}, file("f"));
  commented[3] = 0x10;
  std::string crc64 = compress({Codec::xz, 1}, file("f"));
  crc64[7] = 4;
  const std::vector<std::array<std::string, 3>> cases{
      {file("a/b"), "at byte 120, the kernel drops a/b: /a does not exist", "put each directory"},
      {file("first/does not exist"), "/first is not a directory", "remove the entry"},
      {dir("d") + file("d/f") + link("d", "a\nb"), "skips the symlink d -> a\\nb, and keeps",
       "no file is lost, but what is under a\\nb cannot be reached through d"},
      {file("f").substr(0, 114), "the image ends inside f", "copy or build it again"},
      {compress({Codec::zstd}, file("f").substr(0, 50)), "the segment ends inside a header",
       "split the archive there"},
      {compress({Codec::gzip}, file("f") + "junk"),
       "in the gzip segment at byte 120, at unpacked byte 116", "holds only newc entries"},
      {compress({Codec::gzip}, file("f")).substr(0, 20), "the stream is cut short", "again"},
      {commented, "has a comment", "`gzip -n`"},
      {crc64, "knows only CRC32", "`xz --check=crc32`"},
      {"\x04\x22\x4d\x18", "lz4's frame format", "`lz4 -l`"},
      {"\x50\x2a\x4d\x18", "a skippable frame", "not `pzstd`"},
      {summed, "f fails its checksum", "again"},
      {"070707", "odc format", "`cpio -o -H newc`"},
      {'\0' + file("f"), "does not start on a multiple of 4", "`truncate -s %4 FILE`"},
      {"some words", "no segment but text", "only zeros may lie between"},
      {dir("kernel") + dir("kernel/x86") + dir("kernel/x86/microcode") +
           file("./kernel/x86/microcode/a"),
       "is not loaded as early microcode", "named without `./`"}};
  for (const auto& [rest, cause, cure] : cases) {
    const std::vector<UnpackProblem> found = read_initrd(Bytes(first + rest), "image").problems;
    ASSERT_EQ(found.size(), 1U) << cause;
    EXPECT_THAT(found[0].cause, testing::HasSubstr(cause));
    EXPECT_THAT(found[0].cure, testing::HasSubstr(cure));
  }
}

}  // namespace
}  // namespace pack::inline formats
