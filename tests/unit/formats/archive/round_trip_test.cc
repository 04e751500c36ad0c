#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/parallel.h"
#include "formats/archive/initrd.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"

namespace pack::inline formats {
namespace {

uint32_t below(uint32_t limit) {
  return *rc::gen::resize(100, rc::gen::inRange<uint32_t>(0, limit));
}

std::string any_path() {
  const Strings names{"a", "b", "a-b", "\xC3\xA9 \xFF", "TRAILER!!!", "070701"};
  std::string path;
  for (uint32_t depth = below(3) + 1; depth > 0; --depth) path += "/" + names[below(6)];
  return path;
}

Entry any_entry() {
  Entry entry;
  entry.type = static_cast<EntryType>(below(2) == 0 ? 0 : below(7));
  entry.mode = below(010000);
  if (entry.is_symlink()) entry = Entry::symlink(any_path());
  entry.uid = below(UINT32_MAX);
  entry.gid = below(70000);
  if (entry.is_file()) {
    entry.data = Bytes(
        std::string(below(24) == 0 ? below(1'500'000) : below(9), static_cast<char>(below(256))));
  }
  if (entry.is_file() && below(3) == 0) entry.link_group = new_link_group();
  if (entry.is_device()) {
    entry.major = below(1 << 12);
    entry.minor = below(1 << 20);
  }
  return entry;
}

Tree any_tree() {
  Tree tree;
  for (uint32_t count = below(25); count > 0; --count) {
    const Entry entry = any_entry();
    for (int names = entry.link_group != 0 ? 2 : 1; names > 0; --names) {
      try {
        lay(tree, ImagePath(any_path()), entry);
      } catch (const Error&) {
        // A path through a file or a loop.
      }
    }
  }
  return tree;
}

std::string written(const Tree& tree, Codec codec, unsigned cores) {
  set_jobs(cores);
  std::string image;
  write_initrd(tree, {codec, 1}, 0, [&](std::string_view piece) { image += piece; });
  return image;
}

TEST(RoundTrip, ReplayingWhatWasWrittenGivesBackTheTree) {
  EXPECT_TRUE(rc::check([] {
    const Tree tree = any_tree();
    const auto codec = static_cast<Codec>(below(5));
    const std::string image = written(tree, codec, 1);
    RC_ASSERT(image == written(tree, codec, 3));
    RC_ASSERT(image.size() % 4 == 0U);

    Initrd initrd = read_initrd(Bytes(image), "image");
    drop_built_in(initrd.tree);
    RC_ASSERT(initrd.problems.empty());
    RC_ASSERT(initrd.hidden.empty());
    RC_ASSERT(initrd.tree.size() == tree.size());
    RC_ASSERT(initrd.tree.file_bytes() == tree.file_bytes());
    for (const auto& item : tree) {
      RC_ASSERT(differences(item.second, initrd.tree.load(item.first)).empty());
    }
  }));
  set_jobs(0);
}

}  // namespace
}  // namespace pack::inline formats
