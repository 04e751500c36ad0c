#include <sqfs/block.h>
#include <sqfs/data_reader.h>
#include <sqfs/dir.h>
#include <sqfs/dir_reader.h>
#include <sqfs/error.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/xattr.h>
#include <sqfs/xattr_reader.h>

#include "formats/disk/collector.h"
#include "formats/disk/squashfs.h"
#include "formats/disk/squashfs_library.h"

namespace pack::inline formats {
namespace {

using Inode = SquashfsRecord<sqfs_inode_generic_t>;

template <typename Byte>
std::string text_at(const Byte* start, size_t size) {
  return {reinterpret_cast<const char*>(start), size};
}

class Reader {
 public:
  Reader(const Bytes& image, const std::string& name, const KeepData& keep,
         const ReadLimits& limits)
      : in_(image, name), collector_(name, keep, limits) {
    sqfs_compressor_t* codec = in_.decompressor.get();
    folders_.reset(sqfs_dir_reader_create(&in_.super, codec, &in_.file, 0));
    data_.reset(sqfs_data_reader_create(&in_.file, in_.super.block_size, codec, 0));
    in_.check(sqfs_id_table_read(ids_.get(), &in_.file, &in_.super, codec));
    in_.check(sqfs_data_reader_load_fragment_table(data_.get(), &in_.super));
    in_.check(sqfs_xattr_reader_load(attributes_.get(), &in_.super, &in_.file, codec));
  }

  Initrd read() && {
    // Depth first, as the data lies.
    std::vector<std::pair<ImagePath, Inode>> pending(1);
    in_.check(sqfs_dir_reader_get_root_inode(folders_.get(), Receive(pending[0].second)));
    while (!pending.empty()) {
      const auto [listed, inode] = std::move(pending.back());
      pending.pop_back();
      const ImagePath path =
          listed.is_root() ? listed : collector_.path_of(listed.parent(), listed.name());
      if (collector_.add_link(path, inode->base.inode_number) || !add(path, *inode)) continue;
      const size_t first = pending.size();
      in_.check(sqfs_dir_reader_open_dir(folders_.get(), inode.get(), 0), path.str());
      for (;;) {
        SquashfsRecord<sqfs_dir_entry_t> child;
        const int code = sqfs_dir_reader_read(folders_.get(), Receive(child));
        in_.check(code, path.str());
        if (code > 0) break;
        pending.emplace_back(collector_.path_of(path, text_at(child->name, child->size + 1U)),
                             nullptr);
        in_.check(sqfs_dir_reader_get_inode(folders_.get(), Receive(pending.back().second)),
                  path.str());
      }
      std::reverse(pending.begin() + static_cast<ptrdiff_t>(first), pending.end());
    }
    return std::move(collector_).finish();
  }

 private:
  ExtendedAttributes attributes_of(const ImagePath& path, const sqfs_inode_generic_t& inode) const {
    ExtendedAttributes attributes;
    uint32_t index = 0;
    in_.check(sqfs_inode_get_xattr_index(&inode, &index), path.str());
    if (index == UINT32_MAX || (in_.super.flags & SQFS_FLAG_NO_XATTRS) != 0) return attributes;
    sqfs_xattr_id_t list{};
    in_.check(sqfs_xattr_reader_get_desc(attributes_.get(), index, &list), path.str());
    if (list.count > 0) in_.check(sqfs_xattr_reader_seek_kv(attributes_.get(), &list), path.str());
    for (uint32_t i = 0; i < list.count; ++i) {
      SquashfsRecord<sqfs_xattr_entry_t> key;
      SquashfsRecord<sqfs_xattr_value_t> value;
      in_.check(sqfs_xattr_reader_read_key(attributes_.get(), Receive(key)), path.str());
      in_.check(sqfs_xattr_reader_read_value(attributes_.get(), key.get(), Receive(value)),
                path.str());
      attributes[reinterpret_cast<const char*>(key->key)] = text_at(value->value, value->size);
    }
    return attributes;
  }

  void copy_data(const ImagePath& path, const sqfs_inode_generic_t& inode, uint64_t size,
                 Spool& spool) const {
    const uint64_t end = spool.size() + size;
    const auto append = [&](const auto& get) {
      SquashfsRecord<sqfs_u8> block;
      size_t length = 0;
      in_.check(get(&length, Receive(block)), path.str());
      spool.append({reinterpret_cast<const char*>(block.get()), length});
    };
    for (size_t i = 0; i < sqfs_inode_get_file_block_count(&inode); ++i) {
      if (SQFS_IS_SPARSE_BLOCK(inode.extra[i])) {
        spool.pad_to(std::min(end, spool.size() + in_.super.block_size));
        continue;
      }
      append([&](size_t* length, sqfs_u8** out) {
        return sqfs_data_reader_get_block(data_.get(), &inode, i, length, out);
      });
    }
    append([&](size_t* length, sqfs_u8** out) {
      return sqfs_data_reader_get_fragment(data_.get(), &inode, length, out);
    });
  }

  // Returns whether it is a directory.
  bool add(const ImagePath& path, const sqfs_inode_generic_t& inode) {
    // Each has an extended twin, whose first fields are the same.
    constexpr std::array kTypes{EntryType::dir,   EntryType::file,      EntryType::symlink,
                                EntryType::block, EntryType::character, EntryType::fifo,
                                EntryType::socket};
    Entry entry{.type = kTypes.at((inode.base.type - 1U) % kTypes.size()),
                .mode = inode.base.mode & 07777U,
                .extended_attributes = attributes_of(path, inode),
                .modified = {{inode.base.mod_time}}};
    in_.check(sqfs_id_table_index_to_id(ids_.get(), inode.base.uid_idx, &entry.uid), path.str());
    in_.check(sqfs_id_table_index_to_id(ids_.get(), inode.base.gid_idx, &entry.gid), path.str());
    if (entry.is_device()) set_device_number(entry, inode.data.dev.devno);
    if (entry.is_symlink())
      entry.target = c_string(text_at(inode.extra, inode.data.slink.target_size));
    sqfs_u64 size = 0;
    if (entry.is_file()) sqfs_inode_get_file_size(&inode, &size);
    collector_.add_unread(path, inode.base.inode_number, entry, size,
                          [&](Spool& spool) { copy_data(path, inode, size, spool); });
    return entry.is_dir();
  }

  SquashfsInput in_;
  Collector collector_;
  SquashfsObject<sqfs_dir_reader_t> folders_;
  SquashfsObject<sqfs_data_reader_t> data_;
  SquashfsObject<sqfs_id_table_t> ids_{sqfs_id_table_create(0)};
  SquashfsObject<sqfs_xattr_reader_t> attributes_{sqfs_xattr_reader_create(0)};
};

}  // namespace

Initrd read_squashfs(const Bytes& image, const std::string& name, const KeepData& keep,
                     const ReadLimits& limits) {
  return Reader(image, name, keep, limits).read();
}

}  // namespace pack::inline formats
