#include "formats/image/layering.h"

#include <gtest/gtest.h>

namespace pack::inline formats {
namespace {

std::string dump(const Tree& tree) {
  Strings paths;
  for (const auto& [path, entry] : tree) {
    paths.push_back(path.str() + (entry.is_dir() ? "/" : "") +
                    (entry.is_symlink() ? "->" + entry.target : ""));
  }
  return join(paths, " ");
}

void put(Tree& tree, const char* path, const Entry& entry = Entry::file({})) {
  lay(tree, ImagePath(path), entry);
}

TEST(ImagePath, IsCanonical) {
  EXPECT_EQ(ImagePath("a//./b/").str(), "/a/b");
  EXPECT_EQ(ImagePath("/a").parent().str(), "/");
  EXPECT_FALSE(ImagePath("/ab").is_within(ImagePath("/a")));
  EXPECT_THROW(ImagePath("/a/../b"), Error);
  EXPECT_THROW(ImagePath(std::string(256, 'x')), Error);
}

TEST(ImagePath, Globs) {
  EXPECT_TRUE(ImagePath("/x.a").matches(ImagePath("/**/*.a")));
  EXPECT_TRUE(ImagePath("/usr/lib/x.a").matches(ImagePath("/**/*.a")));
  EXPECT_FALSE(ImagePath("/usr/lib/x.a").matches(ImagePath("/usr/*.a")));
  EXPECT_FALSE(ImagePath("/usr").matches(ImagePath("/usr/**")));
}

TEST(Layering, ADirectoryOverASymlinkFollowsIt) {
  Tree tree;
  put(tree, "/bin", Entry::symlink("usr/bin"));
  put(tree, "/bin", Entry::dir());
  put(tree, "/bin/sh");
  EXPECT_EQ(dump(tree), "/bin->usr/bin /usr/ /usr/bin/ /usr/bin/sh");
}

TEST(Layering, ASymlinkOverADirectoryLosesNothing) {
  Tree tree;
  put(tree, "/lib/libc.so");
  put(tree, "/lib", Entry::symlink("usr/lib"));
  EXPECT_EQ(dump(tree), "/lib->usr/lib /usr/ /usr/lib/ /usr/lib/libc.so");
}

TEST(Layering, LinksResolveInsideTheTree) {
  Tree tree;
  put(tree, "/up", Entry::symlink("../../../etc"));
  put(tree, "/up/passwd");
  EXPECT_EQ(dump(tree), "/etc/ /etc/passwd /up->../../../etc");
}

TEST(Layering, RemovingLeavesNeighboursWithTheSamePrefix) {
  Tree tree;
  for (const char* path : {"/a/x", "/a-b", "/a0"}) put(tree, path);
  put(tree, "/l", Entry::symlink("a"));
  EXPECT_EQ(remove_matching(tree, ImagePath("/l/*")), 1);
  EXPECT_EQ(remove_matching(tree, ImagePath("/a")), 1);
  EXPECT_EQ(dump(tree), "/a-b /a0 /l->a");
}

TEST(Differences, CountExtendedAttributesOnlyWhereBothSidesCanHoldThem) {
  Entry granted = Entry::file({});
  granted.extended_attributes = ExtendedAttributes{{"security.capability", "x"}};
  Entry other = Entry::file({});
  EXPECT_EQ(differences(granted, other), Strings());
  other.extended_attributes.emplace();
  EXPECT_EQ(differences(granted, other), Strings{"extended attributes"});
}

}  // namespace
}  // namespace pack::inline formats
