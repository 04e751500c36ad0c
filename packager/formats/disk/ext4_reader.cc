#include "formats/disk/collector.h"
#include "formats/disk/ext4.h"
#include "formats/disk/ext4_library.h"

namespace pack::inline formats {
namespace {

constexpr size_t kSuperblock = 1024;

// libext2fs opens its input by name, and ours is in memory.
thread_local std::string_view* image_to_open = nullptr;

errcode_t read_blocks(io_channel channel, unsigned long long block, int count, void* out) {
  const std::string_view image = *static_cast<std::string_view*>(channel->private_data);
  const auto block_size = static_cast<uint64_t>(channel->block_size);
  // A negative count is one of bytes.
  const uint64_t size = static_cast<uint64_t>(std::abs(count)) * (count < 0 ? 1 : block_size);
  if (block > image.size() / block_size) return EXT2_ET_SHORT_READ;
  const std::string_view part = part_of(image, block * block_size, size);
  part.copy(static_cast<char*>(out), part.size());
  return part.size() == size ? 0 : EXT2_ET_SHORT_READ;
}

io_manager memory_io() {
  static struct_io_manager manager = [] {
    struct_io_manager made{};
    made.magic = EXT2_ET_MAGIC_IO_MANAGER;
    made.open = [](const char* /*name*/, int /*flags*/, io_channel* channel) -> errcode_t {
      *channel = new struct_io_channel{};
      (*channel)->magic = EXT2_ET_MAGIC_IO_CHANNEL;
      (*channel)->manager = memory_io();
      (*channel)->block_size = 1024;
      (*channel)->private_data = image_to_open;
      return 0;
    };
    made.close = [](io_channel channel) -> errcode_t {
      delete channel;
      return 0;
    };
    made.set_blksize = [](io_channel channel, int size) -> errcode_t {
      channel->block_size = size;
      return 0;
    };
    made.read_blk = [](io_channel channel, unsigned long block, int count, void* out) {
      return read_blocks(channel, block, count, out);
    };
    made.read_blk64 = read_blocks;
    return made;
  }();
  return &manager;
}

// For the owner, the group, the mask and others, libext2fs gives the id 0 and Linux gives -1.
void mark_rules_without_id(std::string& access_list) {
  constexpr unsigned kNamedUserOrGroup = 2 | 8;
  for (size_t rule = 4; rule + 8 <= access_list.size(); rule += 8) {
    if ((load_le<uint16_t>(access_list, rule) & kNamedUserOrGroup) == 0) {
      access_list.replace(rule + 4, 4, 4, '\xFF');
    }
  }
}

class Reader {
 public:
  Reader(const Bytes& image, const std::string& name, const KeepData& keep,
         const ReadLimits& limits)
      : image_(image), view_(image.view()), name_(name), collector_(name, keep, limits) {
    require_settled(load_le<ext2_super_block>(view_, kSuperblock));
    ext2_filsys opened = nullptr;
    image_to_open = &view_;
    const errcode_t code = ext2fs_open2("image", nullptr, EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP, 0,
                                        0, memory_io(), &opened);
    if (code == EXT2_ET_UNSUPP_FEATURE) {
      fail("unsupported-image",
           "{} has a feature that this host's libext2fs does not know\n  unpack it with "
           "`debugfs -R 'rdump / DIR'` of a newer e2fsprogs, and name that directory",
           name_);
    }
    check(code, ImagePath());
    filesystem_.reset(opened);
  }

  Initrd read() && {
    add(ImagePath(), EXT2_ROOT_INO);
    while (!folders_.empty()) {
      const auto [folder, number] = std::move(folders_.back());
      folders_.pop_back();
      for (const auto& [name, child] : names_in(folder, number)) {
        const ImagePath path = collector_.path_of(folder, name);
        if (!collector_.add_link(path, child)) add(path, child);
      }
    }
    return std::move(collector_).finish();
  }

 private:
  using Names = std::vector<std::pair<std::string, ext2_ino_t>>;

  void check(errcode_t code, const ImagePath& path) const {
    if (code == 0) return;
    fail("damaged-image",
         "{} is damaged at {}: {}\n  copy it again, or mend a copy with `e2fsck -f`", name_,
         path.str(), ext4_error_text(code));
  }

  void require_settled(ext2_super_block super) const {
    if (ext4_size(image_) > image_.size()) fail_cut_short(name_, image_.size(), ext4_size(image_));
    if (ext2fs_has_feature_journal_needs_recovery(&super) != 0) {
      fail(
          "dirty-journal",
          "{} is mounted, or was not unmounted cleanly, so its newest changes are only in its "
          "journal\n  once nothing uses it, replay the journal with `e2fsck -p FILE`, on a copy if "
          "you like",
          name_);
    }
    if ((super.s_state & (EXT2_VALID_FS | EXT2_ERROR_FS)) != EXT2_VALID_FS) {
      fail("damaged-image",
           "{} is mounted, was not unmounted cleanly, or has errors\n  once nothing uses it, check "
           "it with `e2fsck -f FILE`",
           name_);
    }
  }

  Names names_in(const ImagePath& folder, ext2_ino_t number) const {
    Names names;
    const auto collect = [](ext2_ino_t /*folder*/, int /*kind*/, ext2_dir_entry* entry,
                            int /*offset*/, int /*block_size*/, char* /*block*/, void* out) {
      std::string name(entry->name, static_cast<size_t>(ext2fs_dirent_name_len(entry)));
      if (name != "." && name != "..") static_cast<Names*>(out)->emplace_back(name, entry->inode);
      return 0;
    };
    check(ext2fs_dir_iterate2(filesystem_.get(), number, 0, nullptr, collect, &names), folder);
    return names;
  }

  ExtendedAttributes attributes_of(const ImagePath& path, ext2_ino_t number) const {
    ExtendedAttributes attributes;
    ext2_xattr_handle* handle = nullptr;
    errcode_t code = ext2fs_xattrs_open(filesystem_.get(), number, &handle);
    if (code == EXT2_ET_MISSING_EA_FEATURE) return attributes;
    check(code, path);
    const auto collect = [](char* name, char* /*value*/, size_t /*size*/, void* out) {
      // That one holds the data of a small file.
      if (std::string_view(name) != "system.data") (*static_cast<ExtendedAttributes*>(out))[name];
      return 0;
    };
    code = ext2fs_xattrs_read(handle);
    if (code == 0) code = ext2fs_xattrs_iterate(handle, collect, &attributes);
    // Only this call turns an access list into the form that Linux shows.
    for (auto& [name, value] : attributes) {
      void* data = nullptr;
      size_t size = 0;
      if (code == 0) code = ext2fs_xattr_get(handle, name.c_str(), &data, &size);
      if (code == 0) value.assign(static_cast<const char*>(data), size);
      ext2fs_free_mem(&data);
      if (name == kAccessList || name == kDefaultAccessList) mark_rules_without_id(value);
    }
    ext2fs_xattrs_close(&handle);
    check(code, path);
    return attributes;
  }

  // The data of a file or a symlink that has no blocks.
  std::string inline_data(const ImagePath& path, ext2_ino_t number, ext2_inode& inode) const {
    if ((inode.i_flags & EXT4_INLINE_DATA_FL) == 0) {
      return std::string(part_of({reinterpret_cast<char*>(inode.i_block), sizeof inode.i_block}, 0,
                                 EXT2_I_SIZE(&inode)));
    }
    size_t size = 0;
    check(ext2fs_inline_data_size(filesystem_.get(), number, &size), path);
    std::string data(size, '\0');
    check(ext2fs_inline_data_get(filesystem_.get(), number, &inode, data.data(), &size), path);
    return data.substr(0, EXT2_I_SIZE(&inode));
  }

  // The parts of a file that are not holes, by their offsets in it.
  std::map<uint64_t, Bytes> parts_of(const ImagePath& path, ext2_ino_t number,
                                     ext2_inode& inode) const {
    if ((inode.i_flags & EXT4_INLINE_DATA_FL) != 0 || ext2fs_is_fast_symlink(&inode) != 0) {
      return {{0, Bytes(inline_data(path, number, inode))}};
    }
    std::vector<BlockRun> runs;
    check(find_runs(filesystem_.get(), number, inode, runs), path);
    const uint64_t block = filesystem_->blocksize;
    const uint64_t size = EXT2_I_SIZE(&inode);
    std::map<uint64_t, Bytes> parts;
    for (const auto& [logical, physical, count] : runs) {
      if (physical + count > ext2fs_blocks_count(filesystem_->super)) {
        check(EXT2_ET_BAD_BLOCK_NUM, path);
      }
      if (logical * block >= size) continue;
      parts[logical * block] =
          image_.slice(physical * block, std::min(count * block, size - logical * block));
    }
    return parts;
  }

  void add(const ImagePath& path, ext2_ino_t number) {
    ext2_inode_large large{};
    ext2_inode& inode = small(large);
    check(ext2fs_read_inode_full(filesystem_.get(), number, &inode, sizeof large), path);
    const std::optional<EntryType> type = type_of_mode(inode.i_mode);
    if (!type || inode.i_links_count == 0) check(EXT2_ET_INODE_CORRUPTED, path);
    if ((inode.i_flags & EXT4_ENCRYPT_FL) != 0) {
      fail("unsupported-image",
           "in {}, {} is encrypted\n  mount the image with its key, and name the directory", name_,
           path.str());
    }
    const uint32_t fine = has_fine_times(filesystem_.get(), large) ? large.i_mtime_extra : 0;
    Entry entry{
        .type = type.value_or(EntryType::file),
        .mode = inode.i_mode & 07777U,
        .uid = inode.i_uid | uint32_t{inode.osd2.linux2.l_i_uid_high} << 16,
        .gid = inode.i_gid | uint32_t{inode.osd2.linux2.l_i_gid_high} << 16,
        .extended_attributes = attributes_of(path, number),
        .modified = {{static_cast<int32_t>(inode.i_mtime) + (int64_t{fine & 3} << 32), fine >> 2}}};
    if (entry.is_dir()) folders_.emplace_back(path, number);
    if (entry.is_device()) set_device_number(entry, inode.i_block[inode.i_block[0] != 0 ? 0 : 1]);
    if (!entry.is_file() && !entry.is_symlink()) return collector_.add(path, number, entry);

    const uint64_t size = EXT2_I_SIZE(&inode);
    std::map<uint64_t, Bytes> parts = parts_of(path, number, inode);
    if (entry.is_symlink()) {
      entry.target = c_string(parts[0].view());
    } else if (parts.size() == 1 && parts.begin()->second.size() == size) {
      entry.data = parts.begin()->second;
    } else {
      return collector_.add_unread(path, number, entry, size, [&](Spool& spool) {
        const uint64_t start = spool.size();
        for (const auto& [offset, part] : parts) {
          spool.pad_to(start + offset);
          part.stream([&](std::string_view piece) { spool.append(piece); });
        }
        spool.pad_to(start + size);
      });
    }
    collector_.add(path, number, std::move(entry));
  }

  const Bytes& image_;
  std::string_view view_;
  const std::string& name_;
  Collector collector_;
  Ext4Handle filesystem_{nullptr, ext2fs_free};
  std::vector<std::pair<ImagePath, ext2_ino_t>> folders_;
};

}  // namespace

uint64_t ext4_size(const Bytes& image) {
  auto super = load_le<ext2_super_block>(image.view(), kSuperblock);
  const uint64_t blocks = std::min<uint64_t>(ext2fs_blocks_count(&super), uint64_t{1} << 46);
  return std::max<uint64_t>(blocks << (10 + std::min(super.s_log_block_size, 6U)), 2 * kSuperblock);
}

bool is_plain_ext2(const Bytes& image) {
  const auto super = load_le<ext2_super_block>(image.view(), kSuperblock);
  return (super.s_feature_incompat & ~uint32_t{EXT2_FEATURE_INCOMPAT_FILETYPE}) == 0;
}

Initrd read_ext4(const Bytes& image, const std::string& name, const KeepData& keep,
                 const ReadLimits& limits) {
  return Reader(image, name, keep, limits).read();
}

}  // namespace pack::inline formats
