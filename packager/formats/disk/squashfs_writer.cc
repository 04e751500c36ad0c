#include <libdeflate.h>
#include <sqfs/block.h>
#include <sqfs/block_processor.h>
#include <sqfs/block_writer.h>
#include <sqfs/dir_writer.h>
#include <sqfs/error.h>
#include <sqfs/frag_table.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/meta_writer.h>
#include <sqfs/xattr.h>
#include <sqfs/xattr_writer.h>

#include <deque>

#include "base/parallel.h"
#include "formats/disk/squashfs.h"
#include "formats/disk/squashfs_library.h"

namespace pack::inline formats {
namespace {

void check(int code, std::string_view what) {
  if (code >= 0) return;
  fail("write-failed", "cannot write {} of the SquashFS image: {}", what,
       squashfs_error_text(code));
}

// The library's own gzip is zlib, which takes three times as long as libdeflate for the same size.
// At level 0 this one compresses nothing.
class Deflater : public sqfs_compressor_t {
 public:
  explicit Deflater(int level) : sqfs_compressor_t{}, level_(level) {
    base.destroy = [](sqfs_object_t* self) { delete reinterpret_cast<Deflater*>(self); };
    base.copy = [](const sqfs_object_t* self) {
      return &(new Deflater(reinterpret_cast<const Deflater*>(self)->level_))->base;
    };
    write_options = [](sqfs_compressor_t* self, sqfs_file_t* file) {
      return static_cast<Deflater*>(self)->write_level(*file);
    };
    // A result of 0 has the block stored as it is.
    do_block = [](sqfs_compressor_t* self, const sqfs_u8* in, sqfs_u32 size, sqfs_u8* out,
                  sqfs_u32 room) -> sqfs_s32 {
      const auto& deflater = *static_cast<Deflater*>(self);
      if (deflater.level_ == 0 || size == 0) return 0;
      return static_cast<sqfs_s32>(
          libdeflate_zlib_compress(deflater.state_.get(), in, size, out, std::min(room, size - 1)));
    };
  }

 private:
  // Returns its size. A level that SquashFS does not know, or takes for granted, is left out.
  int write_level(sqfs_file_t& file) const {
    if (level_ == 0 || level_ >= SQFS_GZIP_DEFAULT_LEVEL) return 0;
    std::string options;
    append_le(options, uint16_t{0x8000 | 8});
    append_le(options, static_cast<uint32_t>(level_));
    append_le(options, uint32_t{SQFS_GZIP_DEFAULT_WINDOW});
    const int code = file.write_at(&file, sizeof(sqfs_super_t), options.data(), options.size());
    return code < 0 ? code : static_cast<int>(options.size());
  }

  int level_;
  std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> state_{
      libdeflate_alloc_compressor(level_), libdeflate_free_compressor};
};

// The library's lz4 keeps a block that has grown, which unsquashfs takes for damage.
void store_what_grows(sqfs_compressor_t& lz4) {
  static const auto kCompress = lz4.do_block;
  lz4.do_block = [](sqfs_compressor_t* self, const sqfs_u8* in, sqfs_u32 size, sqfs_u8* out,
                    sqfs_u32 room) {
    const sqfs_s32 written = kCompress(self, in, size, out, room);
    return std::cmp_less(written, size) ? written : 0;
  };
}

class Writer {
 public:
  Writer(sqfs_compressor_config_t config, int64_t time, const fs::path& file)
      : time_(time), file_(sqfs_open_file(file.c_str(), 0)) {
    if (!file_) fail_errno("create", file.native());
    const bool is_plain = config.id == SQFS_COMP_GZIP && config.level == 0;
    if (config.id == SQFS_COMP_GZIP) {
      compressor_.reset(new Deflater(static_cast<int>(config.level)));
      config.level = SQFS_GZIP_DEFAULT_LEVEL;
    } else {
      check(sqfs_compressor_create(&config, Receive(compressor_)), "the codec");
      if (config.id == SQFS_COMP_LZ4) store_what_grows(*compressor_);
    }
    config.flags |= SQFS_COMP_FLAG_UNCOMPRESS;
    check(sqfs_compressor_create(&config, Receive(decompressor_)), "the codec");
    check(sqfs_super_init(&super_, config.block_size, static_cast<uint32_t>(time),
                          static_cast<SQFS_COMPRESSOR>(config.id)),
          "the superblock");
    check(sqfs_super_write(&super_, file_.get()), "the superblock");
    const int options = compressor_->write_options(compressor_.get(), file_.get());
    check(options, "the superblock");
    if (is_plain) super_.flags |= SQFS_FLAG_UNCOMPRESSED_DATA;
    if (options > 0) super_.flags |= SQFS_FLAG_COMPRESSOR_OPTIONS;
  }

  void write(const Tree& tree) {
    Node& root = plan(tree);
    write_data();
    super_.inode_table_start = file_->get_size(file_.get());
    inodes_.reset(sqfs_meta_writer_create(file_.get(), compressor_.get(), 0));
    const SquashfsObject<sqfs_meta_writer_t> listings(
        sqfs_meta_writer_create(file_.get(), compressor_.get(), SQFS_META_WRITER_KEEP_IN_MEMORY));
    folders_.reset(sqfs_dir_writer_create(listings.get(), SQFS_DIR_WRITER_CREATE_EXPORT_TABLE));
    number(root);
    write_inodes(root, super_.inode_count + 1);
    super_.root_inode_ref = root.place;
    check(sqfs_meta_writer_flush(inodes_.get()), "the inodes");
    check(sqfs_meta_writer_flush(listings.get()), "the directories");
    super_.directory_table_start = file_->get_size(file_.get());
    check(sqfs_meta_write_write_to_file(listings.get()), "the directories");
    write_tables(root);
  }

 private:
  // An inode, with one or more names.
  struct Node {
    const ImagePath* path;
    const Entry* entry;
    uint32_t links = 0;
    std::vector<std::pair<const ImagePath*, Node*>> children{};
    // The block processor fills in that of a file, at any time until it is finished.
    sqfs_inode_generic_t* of_file = nullptr;
    uint32_t number = 0;
    uint64_t place = UINT64_MAX;
  };
  struct Nodes : std::deque<Node> {
    Nodes() = default;
    Nodes(const Nodes&) = delete;
    Nodes& operator=(const Nodes&) = delete;
    ~Nodes() {
      for (const Node& node : *this) sqfs_free(node.of_file);
    }
  };

  Node& plan(const Tree& tree) {
    static const ImagePath kRoot;
    std::map<ImagePath, Node*> folders{{kRoot, &nodes_.emplace_back(Node{&kRoot, &tree.top(), 2})}};
    std::map<uint64_t, Node*> linked;
    for (const auto& [path, entry] : tree) {
      Node*& node = entry.is_dir() ? folders[path] : linked[entry.link_group];
      if (node == nullptr || (entry.link_group == 0 && !entry.is_dir())) {
        node = &nodes_.emplace_back(Node{&path, &entry, entry.is_dir() ? 1U : 0U});
      }
      ++node->links;
      Node& parent = *folders.at(path.parent());
      parent.children.emplace_back(&path, node);
      if (entry.is_dir()) ++parent.links;
    }
    return nodes_.front();
  }

  void write_data() {
    const SquashfsObject<sqfs_block_writer_t> blocks(
        sqfs_block_writer_create(file_.get(), SQFS_DEVBLK_SIZE, 0));
    const sqfs_block_processor_desc_t setup{
        sizeof setup, super_.block_size, jobs(),      32 * jobs(),        compressor_.get(),
        blocks.get(), fragments_.get(),  file_.get(), decompressor_.get()};
    SquashfsObject<sqfs_block_processor_t> processor;
    check(sqfs_block_processor_create_ex(&setup, Receive(processor)), "the data");
    for (Node& node : nodes_) {
      if (!node.entry->is_file()) continue;
      const std::string& name = node.path->str();
      // As in mksquashfs, only a small file shares a block with others.
      const bool is_large = node.entry->size() >= super_.block_size;
      check(sqfs_block_processor_begin_file(processor.get(), &node.of_file, nullptr,
                                            is_large ? SQFS_BLK_DONT_FRAGMENT : 0),
            name);
      node.entry->data.stream([&](std::string_view piece) {
        check(sqfs_block_processor_append(processor.get(), piece.data(), piece.size()), name);
      });
      check(sqfs_block_processor_end_file(processor.get()), name);
    }
    check(sqfs_block_processor_finish(processor.get()), "the data");
  }

  // A directory's listing says where the inodes of its entries are, so those come first.
  void number(Node& node) {
    for (const auto& [path, child] : node.children) number(*child);
    if (node.number == 0) node.number = ++super_.inode_count;
  }

  uint32_t add_attributes(const Node& node) const {
    check(sqfs_xattr_writer_begin(attributes_.get(), 0), node.path->str());
    for (const auto& [name, value] :
         node.entry->extended_attributes.value_or(ExtendedAttributes())) {
      if (!squashfs_holds_attribute(name)) continue;
      check(sqfs_xattr_writer_add(attributes_.get(), name.c_str(), value.data(), value.size()),
            node.path->str());
    }
    uint32_t index = 0;
    check(sqfs_xattr_writer_end(attributes_.get(), &index), node.path->str());
    return index;
  }

  sqfs_inode_generic_t* folder_inode(const Node& node, uint32_t parent, uint32_t attributes) const {
    check(sqfs_dir_writer_begin(folders_.get(), 0), node.path->str());
    for (const auto& [path, child] : node.children) {
      check(sqfs_dir_writer_add_entry(folders_.get(), path->name().c_str(), child->number,
                                      child->place,
                                      static_cast<uint16_t>(format_bits(child->entry->type))),
            path->str());
    }
    check(sqfs_dir_writer_end(folders_.get()), node.path->str());
    sqfs_inode_generic_t* inode =
        sqfs_dir_writer_create_inode(folders_.get(), 0, attributes, parent);
    if (inode == nullptr) throw std::bad_alloc();
    (inode->base.type == SQFS_INODE_DIR ? inode->data.dir.nlink : inode->data.dir_ext.nlink) =
        node.links;
    return inode;
  }

  static sqfs_inode_generic_t* file_inode(Node& node) {
    if (node.links > 1) {
      sqfs_inode_make_extended(node.of_file);
      node.of_file->data.file_ext.nlink = node.links;
    }
    return std::exchange(node.of_file, nullptr);
  }

  static sqfs_inode_generic_t* special_inode(const Node& node) {
    const Entry& entry = *node.entry;
    // NOLINTNEXTLINE(*-no-malloc): the library frees it
    auto* inode = static_cast<sqfs_inode_generic_t*>(
        std::calloc(1, sizeof(sqfs_inode_generic_t) + entry.target.size()));
    if (inode == nullptr) throw std::bad_alloc();
    constexpr std::array kTypes{SQFS_INODE_FILE, SQFS_INODE_DIR,  SQFS_INODE_SLINK, SQFS_INODE_CDEV,
                                SQFS_INODE_BDEV, SQFS_INODE_FIFO, SQFS_INODE_SOCKET};
    inode->base.type = static_cast<uint16_t>(kTypes.at(static_cast<size_t>(entry.type)));
    // All of these start with the count.
    inode->data.ipc.nlink = node.links;
    if (entry.is_device()) inode->data.dev.devno = device_number(entry);
    if (entry.is_symlink()) inode->data.slink.target_size = static_cast<uint32_t>(entry.size());
    entry.target.copy(reinterpret_cast<char*>(inode->extra), entry.target.size());
    return inode;
  }

  void write_inodes(Node& node, uint32_t parent) {
    for (const auto& [path, child] : node.children) {
      if (child->place == UINT64_MAX) write_inodes(*child, node.number);
    }
    const Entry& entry = *node.entry;
    const uint32_t attributes = add_attributes(node);
    const SquashfsRecord<sqfs_inode_generic_t> inode(
        entry.is_dir() ? folder_inode(node, parent, attributes)
                       : (entry.is_file() ? file_inode(node) : special_inode(node)));
    const std::string& name = node.path->str();
    inode->base.mode = static_cast<uint16_t>(format_bits(entry.type) | entry.mode);
    inode->base.mod_time = static_cast<uint32_t>(
        std::clamp<int64_t>(entry.modified.value_or(FileTime{time_}).seconds, 0, UINT32_MAX));
    inode->base.inode_number = node.number;
    check(sqfs_inode_set_xattr_index(inode.get(), attributes), name);
    check(sqfs_id_table_id_to_index(ids_.get(), entry.uid, &inode->base.uid_idx), name);
    check(sqfs_id_table_id_to_index(ids_.get(), entry.gid, &inode->base.gid_idx), name);
    sqfs_u64 block = 0;
    sqfs_u32 offset = 0;
    sqfs_meta_writer_get_position(inodes_.get(), &block, &offset);
    node.place = block << 16 | offset;
    check(sqfs_meta_writer_write_inode(inodes_.get(), inode.get()), name);
  }

  void write_tables(const Node& root) {
    sqfs_file_t* file = file_.get();
    sqfs_compressor_t* codec = compressor_.get();
    check(sqfs_frag_table_write(fragments_.get(), file, &super_, codec), "the fragments");
    check(sqfs_dir_writer_write_export_table(folders_.get(), file, codec, root.number, root.place,
                                             &super_),
          "the export table");
    check(sqfs_id_table_write(ids_.get(), file, &super_, codec), "the owners");
    check(sqfs_xattr_writer_flush(attributes_.get(), file, &super_, codec), "the attributes");
    super_.bytes_used = file->get_size(file);
    check(sqfs_super_write(&super_, file), "the superblock");
    // A disk has whole blocks.
    check(file->truncate(file, align_up(super_.bytes_used, SQFS_DEVBLK_SIZE)), "the end");
  }

  int64_t time_;
  SquashfsObject<sqfs_file_t> file_;
  sqfs_super_t super_{};
  Nodes nodes_;
  SquashfsObject<sqfs_compressor_t> compressor_;
  SquashfsObject<sqfs_compressor_t> decompressor_;
  SquashfsObject<sqfs_frag_table_t> fragments_{sqfs_frag_table_create(0)};
  SquashfsObject<sqfs_id_table_t> ids_{sqfs_id_table_create(0)};
  SquashfsObject<sqfs_xattr_writer_t> attributes_{sqfs_xattr_writer_create(0)};
  SquashfsObject<sqfs_meta_writer_t> inodes_;
  SquashfsObject<sqfs_dir_writer_t> folders_;
};

}  // namespace

bool squashfs_holds_attribute(const std::string& name) {
  return sqfs_get_xattr_prefix_id(name.c_str()) >= 0;
}

void write_squashfs(const Tree& tree, const Compression& compression, int64_t time,
                    const fs::path& file) {
  static const std::map<Codec, SQFS_COMPRESSOR> kIds{{Codec::none, SQFS_COMP_GZIP},
                                                     {Codec::gzip, SQFS_COMP_GZIP},
                                                     {Codec::zstd, SQFS_COMP_ZSTD},
                                                     {Codec::xz, SQFS_COMP_XZ},
                                                     {Codec::lz4, SQFS_COMP_LZ4}};
  const auto level = static_cast<uint32_t>(compression.with_level(false).level.value_or(0));
  // From level 3 on, lz4 is its slow variant, and SquashFS tells no more apart.
  const bool is_lz4 = compression.codec == Codec::lz4;
  sqfs_compressor_config_t config{};
  check(sqfs_compressor_config_init(&config, kIds.at(compression.codec), SQFS_DEFAULT_BLOCK_SIZE,
                                    is_lz4 && level >= 3 ? SQFS_COMP_FLAG_LZ4_HC : 0),
        "the codec");
  if (!is_lz4) config.level = level;
  Writer(config, time, file).write(tree);
}

void write_squashfs_like(const Bytes& model, const Tree& tree, int64_t time, const fs::path& file) {
  const SquashfsInput in(model, "the image");
  sqfs_compressor_config_t config{};
  in.decompressor->get_configuration(in.decompressor.get(), &config);
  config.flags &= static_cast<uint16_t>(~SQFS_COMP_FLAG_UNCOMPRESS);
  config.block_size = in.super.block_size;
  // The library passes over these options, which follow the superblock and a header of two bytes.
  if ((in.super.flags & SQFS_FLAG_COMPRESSOR_OPTIONS) != 0) {
    const auto [first, second] =
        load_le<std::array<uint32_t, 2>>(model.view(), sizeof in.super + 2);
    if (config.id == SQFS_COMP_ZSTD) config.level = first;
    if (config.id == SQFS_COMP_LZ4 && second != 0) config.flags |= SQFS_COMP_FLAG_LZ4_HC;
  }
  if (config.id == SQFS_COMP_GZIP && (in.super.flags & SQFS_FLAG_UNCOMPRESSED_DATA) != 0) {
    config.level = 0;
  }
  Writer(config, time, file).write(tree);
}

}  // namespace pack::inline formats
