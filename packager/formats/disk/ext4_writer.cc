#include <fcntl.h>

#include <algorithm>

#include "base/hash.h"
#include "base/process.h"
#include "formats/disk/ext4.h"
#include "formats/disk/ext4_library.h"
#include "formats/disk/sparse_file.h"
#include "formats/image/hard_links.h"

namespace pack::inline formats {
namespace {

constexpr uint64_t kBlock = 4 * kKiB;
constexpr uint16_t kInodeSize = 256;
// What a running system makes beside its files: logs, sockets, recordings.
constexpr uint64_t kSpareInodes = 1024;
// An image that was made with few must grow by a whole group for a few more.
constexpr uint64_t kFewSpareInodes = 16;
constexpr uint64_t kSmallestHole = kMiB;

void check(errcode_t code, std::string_view what) {
  if (code == 0) return;
  fail("write-failed", "cannot write {} of the ext4 image: {}", what, ext4_error_text(code));
}

struct Room {
  uint64_t bytes = kRoomInExt4;
  uint64_t inodes = 0;
};

// The parts of a file, by their offsets, between its long runs of zeros.
std::map<uint64_t, Bytes> parts_between_holes(const Bytes& data) {
  static const std::string kHole(kSmallestHole, '\0');
  std::map<uint64_t, Bytes> parts;
  uint64_t start = 0;
  for (uint64_t at = 0; at + kSmallestHole <= data.size(); at += kSmallestHole) {
    if (!data.view().substr(at).starts_with(kHole)) continue;
    if (at > start) parts[start] = data.slice(start, at - start);
    start = at + kSmallestHole;
  }
  if (start < data.size()) parts[start] = data.slice(start);
  return parts;
}

// What must be free before the entries are written. It errs on the large side.
Room room_for(const Tree& tree, bool skips_originals, uint64_t block) {
  Room room;
  SeenFiles seen;
  for (const auto& [path, entry] : tree) {
    if (skips_originals && entry.is_original) continue;
    room.bytes += 2 * (path.name().size() + 12);
    if (!seen.is_new(entry)) continue;
    ++room.inodes;
    uint64_t size = entry.is_dir() ? block : entry.target.size();
    for (const auto& [offset, part] : parts_between_holes(entry.data)) size += part.size();
    room.bytes += align_up(size + size / 128, block);
    if (entry.extended_attributes && !entry.extended_attributes->empty()) room.bytes += block;
  }
  return room;
}

class Writer {
 public:
  Writer(ext2_filsys opened, int64_t time)
      : handle_(opened, ext2fs_free), fs_(opened), time_(time) {
    // libext2fs takes 0 for the time of day.
    fs_->now = std::max<int64_t>(time, 1);
  }

  void make_root(const Tree& tree) {
    check(ext2fs_mkdir(fs_, EXT2_ROOT_INO, EXT2_ROOT_INO, nullptr), "/");
    describe(ImagePath(), EXT2_ROOT_INO, tree.top());
    // e2fsck takes a filesystem without it for damaged.
    const ImagePath lost("/lost+found");
    if (tree.find(lost) == nullptr) add(lost, Entry::dir(0700));
  }

  void add(const ImagePath& path, const Entry& entry) {
    const ext2_ino_t parent = number_of(path.parent());
    const auto [first, is_new] = first_names_.try_emplace(entry.is_dir() ? 0 : entry.link_group);
    if (is_new || first->first == 0) {
      first->second = create(path, parent, entry);
    } else {
      count_link(path, first->second, +1);
    }
    static const std::array kKinds{EXT2_FT_REG_FILE, EXT2_FT_DIR,  EXT2_FT_SYMLINK, EXT2_FT_CHRDEV,
                                   EXT2_FT_BLKDEV,   EXT2_FT_FIFO, EXT2_FT_SOCK};
    const auto link = [&, number = first->second] {
      return ext2fs_link(fs_, parent, path.name().c_str(), number,
                         kKinds.at(static_cast<size_t>(entry.type)));
    };
    errcode_t code = link();
    if (code == EXT2_ET_DIR_NO_SPACE) {
      check(ext2fs_expand_dir(fs_, parent), path.str());
      code = link();
    }
    check(code, path.str());
  }

  // It is no directory, if it is there.
  void remove(const ImagePath& path) {
    const ext2_ino_t parent = number_of(path.parent());
    const std::string name = path.name();
    ext2_ino_t number = 0;
    if (look_up(parent, name, number) == EXT2_ET_FILE_NOT_FOUND) return;
    check(ext2fs_unlink(fs_, parent, name.c_str(), number, 0), path.str());
    if (count_link(path, number, -1) > 0) return;
    ext2_inode inode = read_inode(path, number);
    if (ext2fs_inode_has_valid_blocks2(fs_, &inode) != 0) {
      check(ext2fs_punch(fs_, number, &inode, nullptr, 0, ~blk64_t{0}), path.str());
    }
    check(ext2fs_free_ext_attr(fs_, number, nullptr), path.str());
    std::string zeros(EXT2_INODE_SIZE(fs_->super), '\0');
    check(ext2fs_write_inode_full(fs_, number, reinterpret_cast<ext2_inode*>(zeros.data()),
                                  static_cast<int>(zeros.size())),
          path.str());
    ext2fs_inode_alloc_stats2(fs_, number, -1, 0);
  }

  void close() && {
    check(ext2fs_close2(fs_, EXT2_FLAG_FLUSH_NO_SYNC), "the superblock");
    static_cast<void>(handle_.release());
  }

 private:
  errcode_t look_up(ext2_ino_t parent, const std::string& name, ext2_ino_t& number) const {
    return ext2fs_lookup(fs_, parent, name.c_str(), static_cast<int>(name.size()), nullptr,
                         &number);
  }

  ext2_ino_t number_of(const ImagePath& folder) {
    if (const auto known = folders_.find(folder); known != folders_.end()) return known->second;
    ext2_ino_t number = 0;
    check(look_up(number_of(folder.parent()), folder.name(), number), folder.str());
    return folders_[folder] = number;
  }

  ext2_inode read_inode(const ImagePath& path, ext2_ino_t number) const {
    ext2_inode inode{};
    check(ext2fs_read_inode(fs_, number, &inode), path.str());
    return inode;
  }

  static void require_few_links(const ImagePath& path, const ext2_inode& inode) {
    if (inode.i_links_count < EXT2_LINK_MAX) return;
    fail("too-large",
         "{} would have over {} hard links or subdirectories\n  write the tree with --format "
         "squashfs",
         path.str(), EXT2_LINK_MAX);
  }

  unsigned count_link(const ImagePath& path, ext2_ino_t number, int change) const {
    ext2_inode inode = read_inode(path, number);
    if (change > 0) require_few_links(path, inode);
    inode.i_links_count = static_cast<uint16_t>(inode.i_links_count + change);
    check(ext2fs_write_inode(fs_, number, &inode), path.str());
    return inode.i_links_count;
  }

  ext2_ino_t create(const ImagePath& path, ext2_ino_t parent, const Entry& entry) {
    ext2_ino_t number = 0;
    check(ext2fs_new_inode(fs_, parent, 0, nullptr, &number), path.str());
    if (entry.is_dir()) {
      require_few_links(path.parent(), read_inode(path, parent));
      check(ext2fs_mkdir(fs_, parent, folders_[path] = number, nullptr), path.str());
    } else if (entry.is_symlink()) {
      check(ext2fs_symlink(fs_, parent, number, nullptr, entry.target.c_str()), path.str());
    } else {
      ext2_inode inode{};
      inode.i_mode = static_cast<uint16_t>(format_bits(entry.type));
      inode.i_links_count = 1;
      if (entry.is_device()) inode.i_block[1] = device_number(entry);
      ext2fs_inode_alloc_stats2(fs_, number, +1, 0);
      check(ext2fs_write_new_inode(fs_, number, &inode), path.str());
      if (entry.is_file()) write_data(path, number, inode, entry.data);
    }
    describe(path, number, entry);
    return number;
  }

  // All blocks are reserved at once, which is many times as fast as ext2fs_file_write.
  void write_data(const ImagePath& path, ext2_ino_t number, ext2_inode& inode, const Bytes& data) {
    if (ext2fs_has_feature_extents(fs_->super) != 0) {
      // Opening the extents of an empty inode gives it their header.
      ext2_extent_handle_t extents = nullptr;
      check(ext2fs_extent_open2(fs_, number, &inode, &extents), path.str());
      ext2fs_extent_free(extents);
    }
    const uint64_t block = fs_->blocksize;
    check(ext2fs_inode_size_set(fs_, &inode, static_cast<ext2_off64_t>(data.size())), path.str());
    check(ext2fs_write_inode(fs_, number, &inode), path.str());
    if (data.empty()) return;
    for (const auto& [offset, part] : parts_between_holes(data)) {
      check(ext2fs_fallocate(fs_, EXT2_FALLOCATE_FORCE_INIT, number, nullptr, next_block_,
                             offset / block, align_up(part.size(), block) / block),
            path.str());
    }
    inode = read_inode(path, number);
    std::vector<BlockRun> runs;
    check(find_runs(fs_, number, inode, runs), path.str());
    for (const auto& [logical, physical, count] : runs) {
      next_block_ = physical;
      const auto write_blocks = [&](std::string_view whole) {
        const auto blocks = static_cast<int>(whole.size() / block);
        check(io_channel_write_blk64(fs_->io, next_block_, blocks, whole.data()), path.str());
        next_block_ += whole.size() / block;
      };
      data.slice(logical * block, count * block).stream([&](std::string_view piece) {
        const size_t rest = piece.size() % block;
        if (piece.size() > rest) write_blocks(piece.substr(0, piece.size() - rest));
        if (rest > 0)
          write_blocks(std::string(piece.substr(piece.size() - rest)).append(block - rest, '\0'));
      });
    }
  }

  void describe(const ImagePath& path, ext2_ino_t number, const Entry& entry) const {
    ext2_inode_large inode{};
    check(ext2fs_read_inode_full(fs_, number, &small(inode), sizeof inode), path.str());
    inode.i_mode = static_cast<uint16_t>(format_bits(entry.type) | entry.mode);
    inode.i_uid = static_cast<uint16_t>(entry.uid);
    inode.i_gid = static_cast<uint16_t>(entry.gid);
    inode.osd2.linux2.l_i_uid_high = static_cast<uint16_t>(entry.uid >> 16);
    inode.osd2.linux2.l_i_gid_high = static_cast<uint16_t>(entry.gid >> 16);
    const FileTime time = entry.modified.value_or(FileTime{time_});
    inode.i_atime = inode.i_ctime = inode.i_mtime = static_cast<uint32_t>(time.seconds);
    if (has_fine_times(fs_, inode)) {
      const int64_t high_bits = (time.seconds - static_cast<int32_t>(time.seconds)) >> 32 & 3;
      inode.i_atime_extra = inode.i_ctime_extra = inode.i_mtime_extra =
          time.nanoseconds << 2 | static_cast<uint32_t>(high_bits);
    }
    check(ext2fs_write_inode_full(fs_, number, &small(inode), sizeof inode), path.str());

    if (!entry.extended_attributes || entry.extended_attributes->empty()) return;
    ext2_xattr_handle* handle = nullptr;
    errcode_t code = ext2fs_xattrs_open(fs_, number, &handle);
    if (code == 0) code = ext2fs_xattrs_read(handle);
    for (const auto& [name, value] : *entry.extended_attributes) {
      if (code == 0) code = ext2fs_xattr_set(handle, name.c_str(), value.data(), value.size());
    }
    if (handle != nullptr) ext2fs_xattrs_close(&handle);
    check(code, "the extended attributes of " + path.str());
  }

  Ext4Handle handle_;
  ext2_filsys fs_;
  int64_t time_;
  uint64_t next_block_ = fs_->super->s_first_data_block;
  std::map<ImagePath, ext2_ino_t> folders_{{ImagePath(), EXT2_ROOT_INO}};
  // By link group.
  std::map<uint64_t, ext2_ino_t> first_names_;
};

// mkfs.ext4's features, less those that only huge or growing disks need.
ext2_super_block superblock_for(const Room& room) {
  const uint64_t inodes = room.inodes + room.inodes / 8 + kSpareInodes + kRoomInExt4 / (16 * kKiB);
  const uint64_t used = (room.bytes + inodes * kInodeSize) / kBlock;
  const uint64_t blocks = used + used / 256 + 512;
  ext2_super_block super{};
  ext2fs_blocks_count_set(
      &super, align_up(blocks + static_cast<uint64_t>(ext2fs_default_journal_size(blocks * 2)),
                       kMiB / kBlock));
  super.s_inodes_count = static_cast<uint32_t>(inodes);
  super.s_log_block_size = 2;
  super.s_rev_level = EXT2_DYNAMIC_REV;
  super.s_inode_size = kInodeSize;
  super.s_log_groups_per_flex = 4;
  super.s_default_mount_opts = EXT2_DEFM_XATTR_USER | EXT2_DEFM_ACL;
  super.s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX;
  super.s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                             EXT4_FEATURE_INCOMPAT_FLEX_BG;
  super.s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
                              EXT2_FEATURE_RO_COMPAT_LARGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                              EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE |
                              EXT4_FEATURE_RO_COMPAT_METADATA_CSUM;
  return super;
}

// Two different images must not share a UUID, and one image must always get the same.
void give_identity(ext2_filsys filesystem, const Tree& tree) {
  Sha256 hash;
  for (const auto& [path, entry] : tree) hash.add(path.str() + entry.target + sha256(entry.data));
  const std::string bytes = from_hex(hash.finish());
  ext2_super_block& super = *filesystem->super;
  std::memcpy(super.s_uuid, bytes.data(), sizeof super.s_uuid);
  std::memcpy(super.s_hash_seed, bytes.data() + sizeof super.s_uuid, sizeof super.s_hash_seed);
  super.s_checksum_type = EXT2_CRC32C_CHKSUM;
  super.s_def_hash_version = EXT2_HASH_HALF_MD4;
  // libext2fs goes by whether the host's `char` is signed.
  super.s_flags = EXT2_FLAGS_SIGNED_HASH;
  super.s_max_mnt_count = -1;
  super.s_mkfs_time = super.s_lastcheck = static_cast<uint32_t>(filesystem->now);
  ext2fs_init_csum_seed(filesystem);
}

Ext4Handle open_to_write(const fs::path& file) {
  ext2_filsys opened = nullptr;
  // With no options at all, it would look for some in the name.
  check(ext2fs_open2(file.c_str(), "", EXT2_FLAG_RW | EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP, 0, 0,
                     unix_io_manager, &opened),
        "the copy");
  return {opened, ext2fs_free};
}

// The size to grow to; 0 if there is room. New groups bring inodes, and spend some room on them.
uint64_t size_with_room(ext2_filsys filesystem, const Tree& tree) {
  const uint64_t block = filesystem->blocksize;
  Room room = room_for(tree, true, block);
  room.inodes += kFewSpareInodes;
  const ext2_super_block& super = *filesystem->super;
  const uint64_t free = ext2fs_free_blocks_count(filesystem->super) * block;
  uint64_t size = 0;
  if (free < room.bytes) {
    size = ext2fs_blocks_count(filesystem->super) * block + (room.bytes - free) * 9 / 8 + 4 * kMiB;
  }
  if (super.s_free_inodes_count < room.inodes) {
    const uint64_t groups = filesystem->group_desc_count + 1 +
                            (room.inodes - super.s_free_inodes_count) / super.s_inodes_per_group;
    size = std::max(size, groups * super.s_blocks_per_group * block);
  }
  return align_up(size, kMiB);
}

// Its time stamps must not depend on the day.
Command e2fsprogs_command(Strings argv, const fs::path& file, int64_t time) {
  argv.insert(argv.begin() + 1, "./" + file.filename().native());
  const int64_t now = std::max<int64_t>(time, 1);
  return {.argv = argv,
          .package = "e2fsprogs",
          .directory = file.parent_path(),
          .environment = {fmt::format("E2FSPROGS_FAKE_TIME={}", now),
                          fmt::format("E2FSCK_TIME={}", now), "POSIXLY_CORRECT"}};
}

// resize2fs miscounts with `bigalloc`, and frees used blocks with `sparse_super2`. libext2fs keeps
// no quotas. A filesystem that is sound is not written to.
void mend_bookkeeping(const fs::path& file, int64_t time) {
  const auto e2fsck = [&](const char* mode) {
    return run_program(
        e2fsprogs_command({"e2fsck", "-f", mode, "-E", "no_optimize_extents"}, file, time));
  };
  if (e2fsck("-n").status == 0) return;
  const Outcome mended = e2fsck("-p");
  if (mended.status <= 1) return;
  fail("damaged-image",
       "e2fsck finds the copy of the ext4 image damaged{}\n  check the original with `e2fsck -f`; "
       "if that is sound, write another --format",
       quote_tail(mended.output + mended.errors, 6));
}

}  // namespace

void write_ext4(const Tree& tree, int64_t time, const fs::path& file) {
  ext2_super_block wanted = superblock_for(room_for(tree, false, kBlock));
  SparseFile(file).finish(ext2fs_blocks_count(&wanted) * kBlock);
  ext2_filsys filesystem = nullptr;
  check(ext2fs_initialize(file.c_str(), EXT2_FLAG_64BITS, &wanted, unix_io_manager, &filesystem),
        "the superblock");
  Writer writer(filesystem, time);
  give_identity(filesystem, tree);
  check(ext2fs_allocate_tables(filesystem), "the tables");
  for (dgrp_t group = 0; group < filesystem->group_desc_count; ++group) {
    // The file is all zeros, so the kernel need not clear the tables when it mounts them.
    ext2fs_bg_flags_set(filesystem, group, EXT2_BG_INODE_ZEROED);
    ext2fs_group_desc_csum_set(filesystem, group);
  }
  for (ext2_ino_t reserved = 1; reserved < EXT2_FIRST_INODE(filesystem->super); ++reserved) {
    if (reserved != EXT2_ROOT_INO) ext2fs_inode_alloc_stats2(filesystem, reserved, +1, 0);
  }
  writer.make_root(tree);
  ext2fs_journal_params journal{};
  check(ext2fs_get_journal_params(&journal, filesystem), "the journal");
  check(ext2fs_add_journal_inode3(filesystem, &journal, 0,
                                  EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK),
        "the journal");
  for (const auto& [path, entry] : tree) writer.add(path, entry);
  std::move(writer).close();
}

void extend_ext4(const Bytes& image, const Tree& tree, int64_t time, const fs::path& file) {
  SparseFile copy(file);
  copy.write(0, image.slice(0, ext4_size(image)));
  copy.finish(ext4_size(image));
  const auto is_original = [](const auto& named) { return named.second.is_original; };
  if (std::ranges::all_of(tree, is_original)) return;

  for (uint64_t last = 0, size = 0; (size = size_with_room(open_to_write(file).get(), tree)) != 0;
       last = size) {
    // resize2fs leaves out a last group that would be too small for its own tables.
    if (size <= last) size = last + last / 8;
    run_or_fail(
        e2fsprogs_command({"resize2fs", "-f", fmt::format("{}K", size / kKiB)}, file, time));
    mend_bookkeeping(file, time);
  }
  ext2_filsys filesystem = open_to_write(file).release();
  Writer writer(filesystem, time);
  check(ext2fs_read_bitmaps(filesystem), "the bitmaps");
  const bool has_quotas = ext2fs_has_feature_quota(filesystem->super) != 0;
  for (const auto& [path, entry] : tree) {
    if (entry.is_original) continue;
    writer.remove(path);
    writer.add(path, entry);
  }
  std::move(writer).close();
  if (has_quotas) mend_bookkeeping(file, time);
}

}  // namespace pack::inline formats
