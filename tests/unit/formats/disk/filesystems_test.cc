// Our readers on our writers. tests/e2e/test_images.py has other people's tools on either side.

#include <gmock/gmock.h>

#include "formats/archive/codec.h"
#include "formats/disk/collector.h"
#include "formats/disk/ext4.h"
#include "formats/disk/finished_image.h"
#include "formats/disk/squashfs.h"
#include "formats/image/layering.h"
#include "support/containers.h"
#include "support/diagnostics.h"

namespace pack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kBuildTime = 1'500'000'000;

std::string counting_text(size_t size) {
  std::string text;
  while (text.size() < size) text += std::to_string(text.size());
  return text.substr(0, size);
}

Tree tree_of_every_type() {
  Tree tree;
  const auto put = [&](const std::string& path, const Entry& entry) {
    lay(tree, ImagePath(path), entry);
  };
  Entry ping = Entry::file(Bytes(counting_text(300'000)), 04750);
  ping.uid = 100'000;
  ping.gid = 70'000;
  ping.modified = {{1'600'000'000}};
  ping.extended_attributes = {{kFileCapabilities, std::string("\1\0\0\2", 4)}, {"user.a", "b"}};
  ping.link_group = new_link_group();
  put("/usr/bin/ping", ping);
  put("/usr/bin/ping6", ping);
  put("/etc/empty", Entry::file({}));
  put("/etc/zeros", Entry::file(Bytes(std::string(400'000, '\0') + "end")));
  put("/etc/near", Entry::symlink("empty"));
  put("/etc/far", Entry::symlink(counting_text(300)));
  put("/dev/disk", parse_device("b", "259", "70000"));
  put("/dev/null", parse_device("c", "1", "3"));
  put("/run/pipe", {.type = EntryType::fifo});
  put("/run/socket", {.type = EntryType::socket});
  put("/tmp", Entry::dir(01777));
  put("/lost+found", Entry::dir(0700));
  for (int i = 0; i < 300; ++i) put(fmt::format("/many/{:020}", i), Entry::file(Bytes("x")));
  return tree;
}

class Filesystems : public testing::Test {
 protected:
  fs::path next_file() { return folder_ / std::to_string(++files_); }

  Bytes ext4_of(const Tree& tree) {
    const fs::path file = next_file();
    write_ext4(tree, kBuildTime, file);
    return read_file(file);
  }
  Bytes squashfs_of(const Tree& tree, const Compression& compression = {Codec::gzip}) {
    const fs::path file = next_file();
    write_squashfs(tree, compression, kBuildTime, file);
    return read_file(file);
  }
  static Initrd opened(const Bytes& file, const std::string& part = "") {
    return images_in_file(file, "a", part).at(0).read(keep_all, {});
  }
  static std::string refusal(const Bytes& file, const std::string& part = "") {
    const Diagnostic said = thrown_by([&] { opened(file, part); });
    return said.id + ": " + said.message();
  }

  void expect_whole(const Tree& found) const {
    ASSERT_EQ(found.size(), tree_.size());
    for (const auto& [path, entry] : tree_) {
      const Entry other = found.load(path);
      EXPECT_EQ(differences(entry, other), Strings()) << path.str();
      EXPECT_EQ(other.extended_attributes,
                entry.extended_attributes.value_or(ExtendedAttributes()));
      EXPECT_EQ(other.modified, entry.modified.value_or(FileTime{kBuildTime})) << path.str();
      EXPECT_EQ(other.link_group != 0, entry.link_group != 0) << path.str();
    }
  }

  Tree tree_ = tree_of_every_type();

 private:
  TempDir folder_;
  int files_ = 0;
};

TEST_F(Filesystems, Ext4KeepsEveryTypeAndTimesPast2038) {
  tree_.find(ImagePath("/etc/empty"))->modified = {{5'000'000'000, 999'999'999}};
  const Bytes image = ext4_of(tree_);
  EXPECT_EQ(ext4_size(image), image.size());
  EXPECT_FALSE(is_plain_ext2(image));
  expect_whole(opened(image).tree);
}

TEST_F(Filesystems, SquashfsKeepsEveryTypeWithEachCodec) {
  for (const Codec codec : {Codec::none, Codec::gzip, Codec::zstd, Codec::xz, Codec::lz4}) {
    const Bytes image = squashfs_of(tree_, {codec, codec == Codec::none ? 0 : 1});
    EXPECT_EQ(squashfs_codec(image), codec == Codec::none ? Codec::gzip : codec);
    expect_whole(opened(image).tree);
  }
}

TEST_F(Filesystems, AddingToExt4ReplacesAFileAndKeepsTheRest) {
  const Bytes image = ext4_of(tree_);
  for (auto& [path, entry] : tree_) entry.is_original = true;
  lay(tree_, ImagePath("/etc/zeros"), Entry::file(Bytes("other")));
  lay(tree_, ImagePath("/opt/tool"), Entry::file(Bytes(counting_text(9000)), 0755));
  const fs::path file = next_file();
  extend_ext4(image, tree_, kBuildTime, file);
  EXPECT_EQ(fs::file_size(file), image.size());
  expect_whole(opened(read_file(file)).tree);
}

TEST_F(Filesystems, LongRunsOfZerosTakeNoRoomInExt4) {
  const size_t without = ext4_of(tree_).size();
  const std::string zeros(9 * kMiB + 1, '\0');
  lay(tree_, ImagePath("/lastlog"), Entry::file(Bytes(zeros + "middle" + zeros)));
  const Bytes image = ext4_of(tree_);
  EXPECT_LE(image.size(), without + 2 * kMiB);
  expect_whole(opened(image).tree);
}

TEST_F(Filesystems, SquashfsIsWrittenAgainWithItsOwnSettings) {
  for (const Compression compression :
       {Compression{Codec::none}, {Codec::gzip, 1}, {Codec::zstd, 1}, {Codec::lz4, 9}}) {
    const Bytes image = squashfs_of(tree_, compression);
    const fs::path again = next_file();
    write_squashfs_like(image, tree_, kBuildTime, again);
    EXPECT_TRUE(read_file(again) == image) << compression.str();
  }
}

TEST_F(Filesystems, AReaderKeepsToItsLimits) {
  const Bytes image = squashfs_of(tree_);
  EXPECT_EQ(thrown_by([&] { read_squashfs(image, "a", keep_all, {.unpacked = 1000}); }).id,
            "past-limit");
  EXPECT_EQ(thrown_by([&] { read_squashfs(image, "a", keep_all, {.entries = 9}); }).id,
            "past-limit");
  const Entry ping = read_squashfs(image, "a", keep_none).tree.load(ImagePath("/usr/bin/ping"));
  EXPECT_TRUE(ping.data.empty());
  EXPECT_EQ(ping.size(), 300'000U);
}

TEST_F(Filesystems, ACutOrUnsettledImageIsRefused) {
  const Bytes ext4 = ext4_of(tree_);
  EXPECT_THAT(refusal(ext4.slice(0, kMiB)), HasSubstr("a is cut short: it has 1048576 of"));
  EXPECT_THAT(refusal(squashfs_of(tree_).slice(0, 500)), HasSubstr("a is cut short: it has 500"));
  const auto with_bit = [&](size_t offset, char bit) {
    std::string changed(ext4.view());
    changed[offset] = static_cast<char>(changed[offset] | bit);
    return Bytes(std::move(changed));
  };
  EXPECT_THAT(refusal(with_bit(0x460, 4)), HasSubstr("replay the journal with `e2fsck -p"));
  EXPECT_THAT(refusal(with_bit(0x43A, 2)), HasSubstr("or has errors"));
  EXPECT_THAT(refusal(with_bit(0x478, 1)), HasSubstr("damaged at /: Superblock checksum"));
}

TEST_F(Filesystems, WhatFollowsOneShipsToo) {
  const std::string image(squashfs_of(tree_).view());
  EXPECT_EQ(opened(Bytes(image + "signature")).hidden.at(0).data.view(), "signature");
  const Bytes protected_image(image + std::string("verity\0\0\1\0\0\0", 12));
  EXPECT_TRUE(images_in_file(protected_image, "a").at(0).has_verity);
  EXPECT_TRUE(opened(protected_image).hidden.empty());
  expect_whole(opened(Bytes(compress({Codec::zstd}, image))).tree);
}

TEST_F(Filesystems, ADiskGivesItsOnlyOneOrTheOneAskedFor) {
  const Bytes root = squashfs_of(tree_);
  const Bytes other = squashfs_of(Tree());
  const Bytes disk = dos_disk_of({Bytes("loader"), root});
  expect_whole(opened(disk).tree);
  EXPECT_EQ(opened(disk).hidden.at(0).name, "/partition-1");
  EXPECT_EQ(files_inside(disk, "a").value_or(std::vector<ArchivedFile>()).size(), 2U);
  EXPECT_THAT(refusal(disk, "1"), HasSubstr("has no ext4 or SquashFS partition 1"));
  EXPECT_THAT(refusal(disk.slice(0, 2 * kMiB + 512)), HasSubstr("cut short"));
  EXPECT_THAT(refusal(dos_disk_of({other, root})), HasSubstr("several-images: "));
  expect_whole(opened(dos_disk_of({other, root}), "2").tree);
  EXPECT_THAT(refusal(root, "2"), HasSubstr("neither tags nor partitions"));
  EXPECT_THAT(refusal(dos_disk_of({Bytes("XFSB")})), HasSubstr("partition 1 of a is an XFS image"));
}

TEST_F(Filesystems, APartitionGrowsAndMovesThoseAfterIt) {
  const Bytes image = dos_disk_of({Bytes("one"), Bytes("two"), Bytes("three")});
  const Disk disk = Disk::read(image, "a");
  const fs::path file = next_file();
  write_disk(image, disk, disk.partitions.at(1), Bytes(counting_text(kMiB + 1)), file);
  Strings found;
  for (const Partition& one : Disk::read(read_file(file), "b").partitions) {
    found.push_back(fmt::format("{} {} {}", one.offset / kMiB, one.bytes.size() / kMiB,
                                one.bytes.view().substr(0, 3)));
  }
  EXPECT_THAT(found, ElementsAre("1 1 one", "2 2 012", "4 1 thr"));
}

TEST(Collector, TrustsNoNameAndNoLink) {
  Collector collector("a", keep_all, {});
  collector.add(ImagePath(), 2, Entry::dir());
  collector.add(collector.path_of(ImagePath(), "etc"), 3, Entry::dir());
  for (const char* name : {"", ".", "..", "a/b", "etc"}) {
    EXPECT_EQ(thrown_by([&] { collector.path_of(ImagePath(), name); }).id, "damaged-image") << name;
  }
  for (const uint64_t inode : {2U, 3U}) {
    EXPECT_THAT(thrown_by([&] { collector.add_link(ImagePath("/etc/loop"), inode); }).cause,
                HasSubstr("second name of a directory"));
  }
}

TEST(UnifiedKernel, HasTheFirstProfileWithItsMicrocodeInFront) {
  const Bytes file = efi_program_of({{".cmdline", "quiet\n rdinit=/a\n"},
                                     {".ucode", "micro"},
                                     {".initrd", "first"},
                                     {".initrd", "second"},
                                     {".linux", "kernel"}});
  const UnifiedKernel unified = UnifiedKernel::read(file, "a").value_or(UnifiedKernel());
  EXPECT_EQ(unified.kernel.view(), "kernel");
  EXPECT_EQ(unified.command_line, "quiet rdinit=/a");
  EXPECT_EQ(unified.initrd.view(), std::string_view("micro\0\0\0first", 13));
  EXPECT_EQ(files_inside(file, "a").value_or(std::vector<ArchivedFile>()).at(1).data.view(),
            "second");
  EXPECT_EQ(thrown_by([&] { UnifiedKernel::read(file.slice(0, file.size() - 510), "a"); }).id,
            "damaged-image");
  EXPECT_FALSE(UnifiedKernel::read(efi_program_of({{".text", "code"}}), "a"));
  EXPECT_EQ(thrown_by([] {
              images_in_file(efi_program_of({{".linux", "k"}}), "a");
            }).id,
            "not-an-initrd");
}

}  // namespace
}  // namespace pack::test
