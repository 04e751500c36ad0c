#include <gtest/gtest.h>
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

}  // namespace
}  // namespace pack::inline formats
