#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "base/cache_space.h"
#include "base/parallel.h"
#include "formats/archive/initrd.h"
#include "formats/archive/piece_cache.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"

namespace pack::inline formats {
namespace {

// Stretches of noise, runs, few letters and repeats, so that deflate uses every kind of block.
std::string mixed_data(std::mt19937& random, size_t size) {
  std::string data;
  while (data.size() < size) {
    const size_t length = 1 + random() % (size_t{1} << random() % 17);
    const size_t letters = std::array<size_t, 4>{256, 1, 5, 0}[random() % 4];
    const size_t back = 1 + random() % 40000;
    for (size_t i = 0; i < length; ++i) {
      const bool repeats = letters == 0 && back <= data.size();
      data += repeats ? data[data.size() - back]
                      : static_cast<char>(random() % std::max<size_t>(letters, 1));
    }
  }
  data.resize(size);
  return data;
}

Tree numbered_files(std::mt19937& random, int count, size_t most) {
  Tree tree;
  for (int i = 0; i < count; ++i) {
    lay(tree, ImagePath(fmt::format("d{}/f{}", i % 7, i)),
        Entry::file(Bytes(std::string(random() % most, static_cast<char>(i)))));
  }
  return tree;
}

std::string image_of(const Tree& tree, const Compression& compression, unsigned cores,
                     PieceCache* cache = nullptr) {
  set_jobs(cores);
  std::string image;
  write_initrd(
      tree, compression, 0, [&](std::string_view data) { image += data; }, cache);
  set_jobs(0);
  return image;
}

constexpr uint64_t kSmallPiece = 20000;

std::set<std::string> pieces_of(const Tree& tree) {
  const std::vector<LaidEntry> entries =
      lay_out({tree.begin(), tree.end()}, ArchiveFormat::newc, 0);
  std::set<std::string> pieces;
  for (const LaidEntries piece : cut_into_pieces(entries, kSmallPiece)) {
    std::string bytes;
    visit_bytes(piece, 0, UINT64_MAX, [&](std::string_view data) { bytes += data; });
    EXPECT_TRUE(bytes.size() <= kSmallPiece || piece.size() == 1);
    pieces.insert(bytes);
  }
  return pieces;
}

size_t count_lost(const std::set<std::string>& before, const std::set<std::string>& after) {
  return static_cast<size_t>(
      std::ranges::count_if(before, [&](const std::string& p) { return !after.contains(p); }));
}

TEST(Pieces, AFileThatGrowsSpoilsOnlyItsOwnPiece) {
  std::mt19937 random(1);
  Tree tree = numbered_files(random, 300, 3000);
  std::set<std::string> before = pieces_of(tree);
  ASSERT_GT(before.size(), 25U);
  ASSERT_LT(before.size(), 75U);
  for (int i = 0; i < 300; i += 37) {
    Entry& entry = *tree.find(ImagePath(fmt::format("d{}/f{}", i % 7, i)));
    entry.data = Bytes(std::string(entry.data.size() + 1 + random() % 9000, 'x'));
    std::set<std::string> after = pieces_of(tree);
    EXPECT_EQ(count_lost(before, after), 1U) << i;
    before = std::move(after);
  }
}

TEST(Pieces, ANewFirstEntryLeavesThoseAfterItAlone) {
  std::mt19937 random(2);
  Tree tree = numbered_files(random, 300, 3000);
  const std::set<std::string> before = pieces_of(tree);
  lay(tree, ImagePath("a/new"), Entry::file(Bytes("new")));
  EXPECT_LE(count_lost(before, pieces_of(tree)), 2U);
}

TEST(Pieces, GzipPartsJoinIntoOneStream) {
  std::mt19937 random(3);
  for (int round = 0; round < 36; ++round) {
    Tree tree;
    const Bytes data(mixed_data(random, 1 + random() % (size_t{2} << round % 18)));
    lay(tree, ImagePath("f"), Entry::file(data));
    const std::string plain = image_of(tree, {Codec::none}, 1);
    const auto visit_stream = [&](const Sink& sink) { sink(plain); };
    std::string image;
    for (size_t at = 0; at < plain.size();) {
      const size_t size = std::min(1 + random() % plain.size(), plain.size() - at);
      image += compress({Codec::gzip, 1 + round % 12}, plain.substr(at, size),
                        {at == 0, at + size == plain.size(), visit_stream});
      at += size;
    }
    const Initrd initrd = read_initrd(Bytes(image), "image");
    ASSERT_TRUE(initrd.problems.empty()) << round << ": " << initrd.problems[0].cause;
    ASSERT_TRUE(initrd.tree.read("/f") == data) << round;
  }
}

TEST(Pieces, ALargeFileIsTheSameOnAnyNumberOfCores) {
  std::mt19937 random(4);
  const std::string stretch = mixed_data(random, 10000);
  Tree tree = numbered_files(random, 10, 3000);
  // Each size is just past that from which the codec shares a file out.
  for (const auto& [codec, size] :
       {std::pair(Codec::gzip, 4 * kMiB), {Codec::lz4, 8 * kMiB}, {Codec::zstd, 16 * kMiB}}) {
    std::string data;
    while (data.size() <= size) data += stretch;
    lay(tree, ImagePath("d3/large"), Entry::file(Bytes(data)));
    const std::string image = image_of(tree, {codec, 1}, 1);
    EXPECT_TRUE(image == image_of(tree, {codec, 1}, 4)) << to_string(codec);
    const Initrd initrd = read_initrd(Bytes(image), "image");
    EXPECT_TRUE(initrd.problems.empty());
    EXPECT_TRUE(initrd.tree.read("/d3/large") == Bytes(data)) << to_string(codec);
  }
}

TEST(PieceCache, IsSeenOnlyOnceCommittedAndOnlyUndamaged) {
  const TempDir root;
  const std::string key(64, 'a');
  const std::string other(64, 'b');
  {
    PieceCache abandoned(root.path());
    abandoned.stage(key, "of a file that changed");
  }
  PieceCache cache(root.path());
  cache.stage(key, "stream");
  EXPECT_FALSE(cache.find(key));
  cache.commit();
  EXPECT_EQ(cache.find(key), "stream");

  const fs::path file = root / kCachedPieces / key;
  const std::string whole(read_file(file).view());
  write_file(root / kCachedPieces / other, whole);
  EXPECT_FALSE(cache.find(other));
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 1;
    for (const std::string& text : {damaged, whole.substr(0, i), whole.substr(i + 1)}) {
      remove_tree(file);
      write_file(file, text);
      EXPECT_FALSE(cache.find(key)) << i;
    }
  }
}

TEST(PieceCache, TellsAPieceFromItsParts) {
  const std::vector<LaidEntry> piece{{0, "a header", Bytes(), ""}};
  const auto key = [&](uint64_t offset, uint64_t size) {
    return PieceCache::key_of({Codec::gzip, 5}, piece, offset, size);
  };
  EXPECT_NE(key(0, 4), key(0, 8));
  EXPECT_NE(key(0, 4), key(4, 4));
  EXPECT_EQ(key(0, 4), key(0, 4));
}

TEST(PieceCache, NeverChangesTheBytes) {
  std::mt19937 random(5);
  const TempDir root;
  Tree tree = numbered_files(random, 7, 900000);
  for (unsigned round = 0; round < 12; ++round) {
    Entry& entry = *tree.find(ImagePath(fmt::format("d{0}/f{0}", random() % 7)));
    if (round % 4 == 0)
      entry.data = Bytes(std::string(entry.data.size(), static_cast<char>(round)));
    if (round % 4 == 1) entry.mode ^= 0100;
    if (round % 4 == 2) lay(tree, ImagePath(fmt::format("z{}", round)), Entry::symlink("a"));
    PieceCache cache(root.path());
    const Compression compression{round < 8 ? Codec::gzip : Codec::zstd, round % 4 == 3 ? 2 : 1};
    ASSERT_TRUE(image_of(tree, compression, 3, &cache) == image_of(tree, compression, 1)) << round;
    cache.commit();
  }
}

}  // namespace
}  // namespace pack::inline formats
