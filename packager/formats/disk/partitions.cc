#include "formats/disk/partitions.h"

#include <blkid/blkid.h>
#include <unistd.h>

#include "base/hash.h"
#include "formats/archive/file_kind.h"
#include "formats/disk/collector.h"
#include "formats/disk/sparse_file.h"

// The offsets in a GPT are those of the UEFI specification, chapter 5.

namespace pack::inline formats {
namespace {

constexpr uint64_t kSector = 512;
constexpr size_t kDosTable = 0x1BE;
constexpr size_t kDosEntry = 16;

// From systemd's Discoverable Partitions Specification: / and /usr, of x86_64, aarch64 and riscv64.
const Strings kVerityTypes{
    "2c7357ed-ebd2-46d9-aec1-23d437ec2bf5", "df3300ce-d69f-4c92-978c-9bfb0f38d820",
    "b6ed5582-440b-4209-b8da-5ff7c419ea3d", "77ff5f63-e7b6-4633-acf4-1565b864c0e6",
    "6e11a4e7-fbca-4ded-b9e9-e1a512bb664e", "8f1056be-9b05-47c4-81d6-be53128e5b54"};

std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

// libblkid reads from a descriptor, and this disk may lie inside another file. The tables are at
// its two ends, unless it has logical partitions.
Fd copy_of_tables(const Bytes& image) {
  bool has_logical = false;
  for (size_t entry = kDosTable; entry < kDosTable + 4 * kDosEntry; entry += kDosEntry) {
    const auto type = load_le<uint8_t>(image.view(), entry + 4);
    has_logical = has_logical || type == 0x05 || type == 0x0F || type == 0x85;
  }
  const uint64_t head = has_logical ? image.size() : std::min<uint64_t>(image.size(), kMiB);
  const uint64_t tail = std::max(head, image.size() - std::min<uint64_t>(image.size(), kMiB));
  Fd file = nameless_file();
  write_all(file.get(), image.view().substr(0, head), kNamelessFile);
  lseek(file.get(), static_cast<off_t>(tail), SEEK_SET);
  write_all(file.get(), image.view().substr(tail), kNamelessFile);
  return file;
}

// Makes one partition longer, and moves all that lies after it.
class Growth {
 public:
  Growth(const Bytes& image, const Partition& partition, uint64_t bytes, const SparseFile& out)
      : image_(image.view()),
        end_((partition.offset + partition.bytes.size()) / kSector),
        sectors_(bytes / kSector),
        out_(out) {}

  void change_dos_table() const {
    std::string sector(image_.substr(0, kSector));
    for (size_t entry = kDosTable; entry < kDosTable + 4 * kDosEntry; entry += kDosEntry) {
      const uint64_t first = load_le<uint32_t>(sector, entry + 8);
      const uint64_t end = first + load_le<uint32_t>(sector, entry + 12);
      // That of a GPT covers the whole disk.
      store(sector, entry + 8, static_cast<uint32_t>(moved(first)));
      store(sector, entry + 12,
            static_cast<uint32_t>(std::min<uint64_t>(moved(end) - moved(first), UINT32_MAX)));
    }
    out_.overwrite(0, sector);
  }

  // Returns the sector of the other copy.
  uint64_t change_gpt(uint64_t at) const {
    std::string header(part_of(image_, at * kSector, kSector));
    if (header.size() < kSector || !header.starts_with("EFI PART")) return at;
    const auto other = load_le<uint64_t>(header, 32);
    const auto entries_at = load_le<uint64_t>(header, 72);
    const uint64_t entry_size = std::max(load_le<uint32_t>(header, 84), 128U);
    std::string entries(
        part_of(image_, entries_at * kSector, load_le<uint32_t>(header, 80) * entry_size));
    for (size_t entry = 0; entry + entry_size <= entries.size(); entry += entry_size) {
      store(entries, entry + 32, moved(load_le<uint64_t>(entries, entry + 32)));
      store(entries, entry + 40, moved(load_le<uint64_t>(entries, entry + 40) + 1) - 1);
    }
    for (const size_t field : {24U, 32U, 72U})
      store(header, field, moved(load_le<uint64_t>(header, field)));
    store(header, 48, moved(load_le<uint64_t>(header, 48) + 1) - 1);
    store(header, 88, crc32(Bytes::borrow(entries)));
    store(header, 16, uint32_t{0});
    store(header, 16, crc32(Bytes::borrow(header).slice(0, load_le<uint32_t>(header, 12))));
    out_.overwrite(moved(entries_at) * kSector, entries);
    out_.overwrite(moved(at) * kSector, header);
    return other;
  }

 private:
  template <typename Integer>
  static void store(std::string& bytes, size_t offset, Integer value) {
    std::memcpy(&bytes.at(offset), &value, sizeof value);
  }

  uint64_t moved(uint64_t sector) const { return sector >= end_ ? sector + sectors_ : sector; }

  std::string_view image_;
  uint64_t end_;
  uint64_t sectors_;
  const SparseFile& out_;
};

}  // namespace

Disk Disk::read(const Bytes& image, const std::string& name) {
  const Fd tables = copy_of_tables(image);
  const std::unique_ptr<blkid_struct_probe, decltype(&blkid_free_probe)> probe(blkid_new_probe(),
                                                                               blkid_free_probe);
  blkid_partlist list = blkid_probe_set_device(probe.get(), tables.get(), 0, 0) == 0
                            ? blkid_probe_get_partitions(probe.get())
                            : nullptr;
  const int count = list != nullptr ? blkid_partlist_numof_partitions(list) : 0;
  if (count <= 0) fail_damaged(name, "it is cut short, or its partition table is broken or empty");
  Disk disk;
  disk.is_gpt = text_or_empty(blkid_parttable_get_type(blkid_partlist_get_table(list))) == "gpt";
  for (int i = 0; i < count; ++i) {
    blkid_partition listed = blkid_partlist_get_partition(list, i);
    if (blkid_partition_is_extended(listed) != 0) continue;
    const uint64_t offset = static_cast<uint64_t>(blkid_partition_get_start(listed)) * kSector;
    const uint64_t size = static_cast<uint64_t>(blkid_partition_get_size(listed)) * kSector;
    if (offset > image.size() || size > image.size() - offset) {
      fail_cut_short(name, image.size(), offset + size);
    }
    const Bytes bytes = image.slice(offset, size);
    disk.partitions.push_back(
        {static_cast<unsigned>(blkid_partition_get_partno(listed)), offset, bytes,
         is_verity_hash_tree(bytes.view()) ||
             has(kVerityTypes, text_or_empty(blkid_partition_get_type_string(listed))) ||
             contains(text_or_empty(blkid_partition_get_name(listed)), "verity")});
  }
  return disk;
}

void write_disk(const Bytes& image, const Disk& disk, const Partition& partition,
                const Bytes& contents, const fs::path& file) {
  const uint64_t size = partition.bytes.size();
  // Partitions start on whole mebibytes.
  const uint64_t growth = align_up(contents.size() - std::min(contents.size(), size), kMiB);
  if (growth > 0 && !disk.is_gpt && partition.number > 4) {
    fail("unsupported-image",
         "partition {} would have to grow, and it is a logical one\n  write its filesystem alone, "
         "with --format",
         partition.number);
  }
  const SparseFile out(file);
  out.write(0, image.slice(0, partition.offset));
  out.write(partition.offset, contents);
  out.write(partition.offset + size + growth, image.slice(partition.offset + size));
  out.finish(image.size() + growth);
  if (growth == 0) return;
  const Growth grown(image, partition, growth, out);
  grown.change_dos_table();
  if (disk.is_gpt) grown.change_gpt(grown.change_gpt(1));
}

}  // namespace pack::inline formats
