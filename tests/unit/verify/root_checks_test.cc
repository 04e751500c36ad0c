#include "verify/checked_image.h"

namespace pack::test {
namespace {

class RootChecks : public CheckedImage {
 protected:
  RootChecks() {
    subject_.is_initrd = false;
    subject_.filesystem = "ext4";
  }

  std::string with_options(const std::string& options, bool is_whole = true) {
    configure(options, is_whole);
    return check("root");
  }
  void put_with_attribute(const std::string& name) {
    Entry entry = Entry::file(Bytes("x"));
    entry.extended_attributes = {{name, "value"}};
    put("/ping", entry);
  }
};

TEST_F(RootChecks, TheKernelNeedsTheFilesystemAndADisk) {
  EXPECT_THAT(check("root"), ends_as("unknown skip", "no kernel config"));
  EXPECT_THAT(with_options("EXT4_FS VIRTIO_BLK VIRTIO_MMIO"), ends_as("yes pass", "ext4"));
  EXPECT_THAT(check("decompressors"), ends_as("none skip", ""));
  EXPECT_THAT(with_options("EXT4_FS VIRTIO_BLK"),
              ends_as("no fail", "a driver for a virtual disk"));
  EXPECT_THAT(with_options("EXT4_FS ATA VIRTIO_BLK=m VIRTIO_PCI"),
              ends_as("no warn", "only from an initrd"));
  EXPECT_THAT(with_options("EXT4_FS", false), testing::StartsWith("unknown"));
  EXPECT_THAT(with_options("EXT2_FS ATA"), ends_as("no fail", "CONFIG_EXT4_FS=y"));
  subject_.is_plain_ext2 = true;
  EXPECT_THAT(check("root"), ends_as("yes pass", ""));
  subject_.partition_table = "GPT";
  EXPECT_THAT(check("root"), ends_as("no fail", "CONFIG_EFI_PARTITION=y"));
}

TEST_F(RootChecks, SquashfsNeedsItsCodec) {
  subject_.filesystem = "squashfs";
  subject_.codecs = {Codec::zstd};
  EXPECT_THAT(with_options("ATA SQUASHFS SQUASHFS_ZLIB"), ends_as("no fail", "SQUASHFS_ZSTD=y"));
  EXPECT_THAT(with_options("ATA SQUASHFS SQUASHFS_ZSTD"), ends_as("yes pass", "with zstd"));
}

TEST_F(RootChecks, OnlyALostCapabilityFails) {
  put_with_attribute(kAccessList);
  EXPECT_THAT(check("attributes"), ends_as("yes pass", ""));
  subject_.filesystem = "squashfs";
  EXPECT_THAT(check("attributes"), ends_as("no warn", "SquashFS cannot hold"));
  put_with_attribute(kFileCapabilities);
  EXPECT_THAT(check("attributes"), ends_as("yes pass", ""));
  subject_.is_initrd = true;
  EXPECT_THAT(check("attributes"), ends_as("no fail", "/ping would lose its file capabilities"));
  put_with_attribute("user.note");
  EXPECT_THAT(check("attributes"), ends_as("yes pass", ""));
}

}  // namespace
}  // namespace pack::test
