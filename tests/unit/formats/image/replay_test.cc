#include "formats/image/replay.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "formats/image/layering.h"

namespace pack::inline formats {
namespace {

const Member kLibLink{.name = "lib", .mode = S_IFLNK | 0777, .target = "usr/lib"};

Tree with_two_names_and_a_module() {
  Tree tree;
  Entry linked = Entry::file(Bytes(std::string("old")), 0755, {"list", 1});
  linked.link_group = new_link_group();
  lay(tree, ImagePath("/a"), linked);
  lay(tree, ImagePath("/b"), linked);
  lay(tree, ImagePath("/lib/modules/m.ko"), Entry::file(Bytes(std::string("m"))));
  return tree;
}

TEST(ReplayOverATree, KeepsWhatNoMemberTouches) {
  const Tree tree = with_two_names_and_a_module();
  Replay replay(kKernelLinkDepth, {&tree, Underneath::Use::everything});
  EXPECT_EQ(replay.apply(kLibLink, 0).value().cause, "/lib is a dir");
  const Tree result = std::move(replay).finish().tree;
  EXPECT_EQ(result.read("/lib/modules/m.ko")->view(), "m");
  EXPECT_EQ(result.read("/b")->view(), "old");
  EXPECT_EQ(result.follow("/b")->origin.line, 1);
  EXPECT_NE(result.follow("/b")->link_group, 0);
  EXPECT_EQ(result.follow("/b")->link_group, result.follow("/a")->link_group);
}

TEST(ReplayOverATree, AnEmptyFileEmptiesAllNamesOfAHardLink) {
  const Tree tree = with_two_names_and_a_module();
  Replay replay(kKernelLinkDepth, {&tree, Underneath::Use::everything});
  EXPECT_EQ(replay.apply({.name = "a", .mode = S_IFREG | 0600}, 0), std::nullopt);
  const Tree result = std::move(replay).finish().tree;
  EXPECT_EQ(result.read("/b")->view(), "");
  EXPECT_EQ(result.follow("/b")->mode, 0600);
}

TEST(ReplayOverATree, BorrowedDirectoriesGiveWayToASymlinkButTheArchivesOwnDoNot) {
  const Tree tree = with_two_names_and_a_module();
  EXPECT_EQ(Replay(kKernelLinkDepth, {&tree}).apply(kLibLink, 0), std::nullopt);

  Replay replay(kKernelLinkDepth, {&tree});
  replay.apply({.name = "lib/modules/own", .mode = S_IFREG | 0644}, 0);
  EXPECT_EQ(replay.apply(kLibLink, 1).value().cause, "/lib is a dir");
}

}  // namespace
}  // namespace pack::inline formats
