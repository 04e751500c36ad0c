#include "archive/writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <map>
#include <span>

#include "archive/newc.h"
#include "base/files.h"
#include "base/log.h"
#include "base/parallel.h"

namespace pack {
namespace {

enum class Format { newc, tar };

struct Item {
  std::string name;
  const Entry* entry;
  int64_t inode;
  unsigned links = 1;
  // Of the names of a hard link, newc gives the data to the last and tar to the first.
  bool has_data = true;
  std::string first_name{};
};
using Items = std::span<const Item>;

std::vector<Item> plan(const Tree& tree, Format format) {
  std::vector<Item> items;
  std::map<uint64_t, std::vector<size_t>> groups;
  for (const auto& [path, entry] : tree) {
    if (format == Format::newc) require_fit_for_newc(path, entry);
    if (format == Format::tar && entry.type == EntryType::socket) {
      warn("{} is left out: tar cannot hold a socket", path.str());
      continue;
    }
    if (entry.link_group != 0 && entry.is_file()) groups[entry.link_group].push_back(items.size());
    items.push_back({path.relative(), &entry, static_cast<int64_t>(items.size()) + 1,
                     entry.is_dir() ? 2U : 1U});
  }
  for (const auto& [group, members] : groups) {
    for (const size_t index : members) {
      Item& item = items[index];
      item.inode = items[members.front()].inode;
      item.links = static_cast<unsigned>(members.size());
      item.has_data = index == (format == Format::newc ? members.back() : members.front());
      if (format == Format::tar && !item.has_data) item.first_name = items[members.front()].name;
    }
  }
  return items;
}

// Turns items into archive bytes through libarchive.
class Serializer {
 public:
  Serializer(Format format, int64_t mtime, Sink sink) : mtime_(mtime), sink_(std::move(sink)) {
    // GNU tar stores names as bytes; pax would want a locale for those that are not ASCII.
    check(format == Format::newc ? archive_write_set_format_cpio_newc(archive_.get())
                                 : archive_write_set_format_gnutar(archive_.get()));
    check(archive_write_set_bytes_per_block(archive_.get(), 0));
    check(archive_write_open(archive_.get(), this, nullptr, forward, nullptr));
  }
  Serializer(const Serializer&) = delete;
  Serializer& operator=(const Serializer&) = delete;
  // Freeing the archive writes a trailer, which only `end` may do.
  ~Serializer() { sink_ = nullptr; }

  void add(const Item& item) {
    const Entry& entry = *item.entry;
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                          archive_entry_free);
    // A member of that name would end the archive.
    const std::string name = item.name == kTrailerName ? "./" + item.name : item.name;
    archive_entry_set_pathname(header.get(), name.c_str());
    archive_entry_set_mode(header.get(), format_bits(entry.type) | entry.mode);
    archive_entry_set_uid(header.get(), entry.uid);
    archive_entry_set_gid(header.get(), entry.gid);
    archive_entry_set_mtime(header.get(), mtime_, 0);
    archive_entry_set_ino(header.get(), item.inode);
    archive_entry_set_nlink(header.get(), item.links);
    archive_entry_set_rdevmajor(header.get(), entry.major);
    archive_entry_set_rdevminor(header.get(), entry.minor);
    archive_entry_set_size(header.get(),
                           item.has_data ? static_cast<int64_t>(entry.data.size()) : 0);
    if (entry.is_symlink()) archive_entry_set_symlink(header.get(), entry.target.c_str());
    if (!item.first_name.empty()) archive_entry_set_hardlink(header.get(), item.first_name.c_str());

    check(archive_write_header(archive_.get(), header.get()));
    if (item.has_data) {
      entry.data.stream([&](std::string_view piece) {
        check(archive_write_data(archive_.get(), piece.data(), piece.size()));
      });
    }
    check(archive_write_finish_entry(archive_.get()));
  }

  void end() { check(archive_write_close(archive_.get())); }

 private:
  static la_ssize_t forward(archive* /*archive*/, void* self, const void* data, size_t size) {
    auto& serializer = *static_cast<Serializer*>(self);
    try {
      if (serializer.sink_) serializer.sink_({static_cast<const char*>(data), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      serializer.sink_error_ = std::current_exception();
      return -1;
    }
  }

  void check(la_ssize_t status) const {
    if (sink_error_) std::rethrow_exception(sink_error_);
    if (status < 0) fail("cannot write the archive: {}", archive_error_string(archive_.get()));
  }

  int64_t mtime_;
  Sink sink_;
  std::exception_ptr sink_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
};

void serialize(Items items, Format format, int64_t mtime, bool with_trailer, const Sink& sink) {
  Serializer serializer(format, mtime, sink);
  for (const Item& item : items) serializer.add(item);
  if (with_trailer) serializer.end();
}

// The kernel needs each compressed piece to end between entries.
std::vector<Items> cut_into_pieces(Items items, Codec codec) {
  // gzip and lz4 look back 64 KiB at most; the others gain from long pieces.
  const uint64_t target = codec == Codec::gzip || codec == Codec::lz4 ? kMiB : 8 * kMiB;
  std::vector<Items> pieces;
  size_t first = 0;
  uint64_t size = 0;
  for (size_t i = 0; i + 1 < items.size(); ++i) {
    size +=
        kNewcHeaderSize + items[i].name.size() + (items[i].has_data ? items[i].entry->size() : 0);
    if (size < target) continue;
    pieces.push_back(items.subspan(first, i + 1 - first));
    first = i + 1;
    size = 0;
  }
  pieces.push_back(items.subspan(first));
  return pieces;
}

// Holds a piece in memory, unless one huge file makes it too large for that.
Bytes serialize_piece(Items items, Format format, int64_t mtime, bool with_trailer) {
  uint64_t size = 0;
  for (const Item& item : items) size += 1024 + item.name.size() + item.entry->size();
  if (size > 64 * kMiB) {
    Spool spool;
    serialize(items, format, mtime, with_trailer, [&](std::string_view b) { spool.append(b); });
    return spool.finish();
  }
  std::string buffer;
  buffer.reserve(size);
  serialize(items, format, mtime, with_trailer, [&](std::string_view b) { buffer += b; });
  return Bytes(std::move(buffer));
}

void write_archive(const Tree& tree, Format format, const Compression& compression, int64_t mtime,
                   const Sink& sink) {
  const std::vector<Item> items = plan(tree, format);
  uint64_t written = 0;
  const Sink counted = [&](std::string_view data) {
    written += data.size();
    sink(data);
  };
  if (compression.codec == Codec::none) {
    serialize(items, format, mtime, true, counted);
    std::string padding;
    pad_for_appending(Codec::none, padding, written);
    sink(padding);
    return;
  }

  const std::vector<Items> pieces = cut_into_pieces(items, compression.codec);
  std::vector<std::string> streams(pieces.size());
  const auto is_last = [&](size_t i) { return i + 1 == pieces.size(); };
  parallel_in_order(
      pieces.size(),
      [&](size_t i) {
        streams[i] =
            compress(compression, serialize_piece(pieces[i], format, mtime, is_last(i)).view());
      },
      [&](size_t i) {
        std::string stream = std::move(streams[i]);
        if (is_last(i) && format == Format::newc) {
          pad_for_appending(compression.codec, stream, written + stream.size());
        }
        counted(stream);
      });
}

// The kernel reads these before it can decompress anything.
Tree early_files(const Tree& tree) {
  Tree early;
  for (const auto& [path, entry] : tree) {
    const std::string name = path.relative();
    if (!entry.is_file()) continue;
    if (!is_early_microcode(name) && !name.starts_with("kernel/firmware/acpi/")) continue;
    for (ImagePath up = path; !up.is_root(); up = up.parent()) early.set(up, tree.load(up));
    early.find(path)->link_group = 0;
  }
  return early;
}

}  // namespace

void require_fit_for_newc(const ImagePath& path, const Entry& entry) {
  if (entry.size() > kLargestNewcFile) {
    fail_at(entry.origin,
            "{} is {}, and an initrd cannot hold a file of 4 GiB or more\n"
            "  put it on a disk, or write the tree with --format tar",
            path.str(), human_size(entry.size()));
  }
  if (path.str().size() > ImagePath::kLongestPath) {
    fail_at(entry.origin, "the path {:.60}... is longer than the kernel's {} bytes", path.str(),
            ImagePath::kLongestPath);
  }
}

void write_initrd(const Tree& tree, const Compression& compression, int64_t mtime,
                  const Sink& sink) {
  const Tree early = early_files(tree);
  if (early.size() == 0) return write_archive(tree, Format::newc, compression, mtime, sink);

  Tree rest = tree;
  for (const auto& [path, entry] : early) {
    if (entry.is_file()) rest.erase(path);
  }
  write_archive(early, Format::newc, {Codec::none}, mtime, sink);
  write_archive(rest, Format::newc, compression, mtime, sink);
}

void write_tarball(const Tree& tree, const Compression& compression, int64_t mtime,
                   const Sink& sink) {
  write_archive(tree, Format::tar, compression, mtime, sink);
}

}  // namespace pack
