#include "formats/archive/writer.h"

#include <chrono>

#include "base/log.h"
#include "base/parallel.h"
#include "formats/archive/layout.h"
#include "formats/archive/newc.h"
#include "formats/archive/piece_cache.h"
#include "formats/archive/tarball.h"

namespace pack::inline formats {
namespace {

// gzip and lz4 look back 64 KiB at most; the others gain from long pieces.
uint64_t largest_piece(Codec codec) {
  return codec == Codec::gzip || codec == Codec::lz4 ? 768 * kKiB : 16 * kMiB;
}

// Joining parts costs a tenth of making them, which only a large file pays back.
constexpr uint64_t kLargestSinglePart = 4 * kMiB;

// Makes numbers that look like hashes out of offsets.
constexpr uint64_t kScatter = 0x9e3779b97f4a7c15;

// What one core compresses at a time. The kernel needs a stream to end between entries, so a piece
// is one stream. That of one large file has many parts, if the codec can join them.
struct Part {
  LaidEntries piece;
  uint64_t offset = 0;
  uint64_t size = 0;

  bool is_last() const { return offset + size == size_of(piece); }
};

std::vector<Part> cut_into_parts(LaidEntries entries, Codec codec) {
  std::vector<Part> parts;
  for (const LaidEntries piece : cut_into_pieces(entries, largest_piece(codec))) {
    const uint64_t size = size_of(piece);
    const uint64_t step = size <= kLargestSinglePart ? size : part_size(codec).value_or(size);
    for (uint64_t offset = 0; offset < size; offset += step) {
      parts.push_back({piece, offset, std::min(step, size - offset)});
    }
  }
  return parts;
}

// In memory, unless one huge file makes it too large for that.
Bytes bytes_of(const Part& part) {
  if (part.size > 64 * kMiB) {
    Spool spool;
    visit_bytes(part.piece, part.offset, part.size, [&](std::string_view b) { spool.append(b); });
    return spool.finish();
  }
  std::string buffer;
  buffer.reserve(part.size);
  visit_bytes(part.piece, part.offset, part.size, [&](std::string_view b) { buffer += b; });
  return Bytes(std::move(buffer));
}

std::string compressed(const Part& part, const Compression& compression, PieceCache* cache) {
  const std::string key =
      cache != nullptr ? PieceCache::key_of(compression, part.piece, part.offset, part.size) : "";
  if (auto known = cache != nullptr ? cache->find(key) : std::nullopt) return std::move(*known);
  const auto visit_piece = [&](const Sink& sink) { visit_bytes(part.piece, 0, UINT64_MAX, sink); };
  std::string stream =
      compress(compression, bytes_of(part).view(), {part.offset == 0, part.is_last(), visit_piece});
  if (cache != nullptr) cache->stage(key, stream);
  return stream;
}

void write_plain(LaidEntries entries, const Sink& sink) {
  visit_bytes(entries, 0, UINT64_MAX, sink);
  std::string padding;
  pad_for_appending(Codec::none, padding, size_of(entries));
  sink(padding);
}

void write_laid(LaidEntries entries, ArchiveFormat format, const Compression& compression,
                const Sink& sink, PieceCache* cache) {
  if (compression.codec == Codec::none) return write_plain(entries, sink);

  const std::vector<Part> parts = cut_into_parts(entries, compression.codec);
  const uint64_t total = size_of(entries);
  std::vector<std::string> streams(parts.size());
  const auto start = std::chrono::steady_clock::now();
  uint64_t done = 0;
  uint64_t written = 0;
  parallel_in_order(
      parts.size(), [&](size_t i) { streams[i] = compressed(parts[i], compression, cache); },
      [&](size_t i) {
        std::string stream = std::move(streams[i]);
        written += stream.size();
        if (i + 1 == parts.size() && format == ArchiveFormat::newc) {
          pad_for_appending(compression.codec, stream, written);
        }
        sink(stream);
        done += parts[i].size;
        if (std::chrono::steady_clock::now() - start > std::chrono::seconds(1)) {
          progress("compressing: {} of {}", human_size(done), human_size(total));
        }
      });
}

void write_archive(const Tree& tree, ArchiveFormat format, const Compression& compression,
                   int64_t mtime, const Sink& sink, PieceCache* cache) {
  NamedEntries named;
  if (format == ArchiveFormat::tar && tree.top().modified)
    named.emplace_back(ImagePath(), tree.top());
  named.insert(named.end(), tree.begin(), tree.end());
  write_laid(lay_out(named, format, mtime), format, compression, sink, cache);
}

// The directories that they are in come along, as they were: unpacking would give those a new time.
NamedEntries additions_of(const Tree& tree) {
  Tree added;
  for (const auto& [path, entry] : tree) {
    if (entry.is_original) continue;
    for (ImagePath up = path; !up.is_root(); up = up.parent()) added.set(up, tree.load(up));
  }
  return {added.begin(), added.end()};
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
    fail_at(entry.origin, "too-large",
            "{} is {}, and an initrd cannot hold a file of 4 GiB or more\n"
            "  put it on a disk, or write the tree with --format tar",
            path.str(), human_size(entry.size()));
  }
  if (path.str().size() > ImagePath::kLongestPath) {
    fail_at(entry.origin, "bad-path", "the path {:.60}... is longer than the kernel's {} bytes",
            path.str(), ImagePath::kLongestPath);
  }
}

void write_initrd(const Tree& tree, const Compression& compression, int64_t mtime, const Sink& sink,
                  PieceCache* cache) {
  for (const auto& [path, entry] : tree) require_fit_for_newc(path, entry);
  const Tree early = early_files(tree);
  if (early.size() == 0) {
    return write_archive(tree, ArchiveFormat::newc, compression, mtime, sink, cache);
  }
  Tree rest = tree;
  for (const auto& [path, entry] : early) {
    if (entry.is_file()) rest.erase(path);
  }
  write_plain(lay_out({early.begin(), early.end()}, ArchiveFormat::newc, mtime), sink);
  write_archive(rest, ArchiveFormat::newc, compression, mtime, sink, cache);
}

void extend_initrd(const Bytes& image, const std::vector<Segment>& segments, const Tree& tree,
                   const Compression& compression, int64_t mtime, const Sink& sink) {
  const NamedEntries additions = additions_of(tree);
  if (additions.empty()) return image.stream(sink);
  for (const auto& [path, entry] : additions) require_fit_for_newc(path, entry);
  const bool has_bootconfig = segments.back().is_bootconfig;
  const Bytes start = image.slice(0, has_bootconfig ? segments.back().offset : image.size());
  const Codec last = segments[segments.size() - (has_bootconfig ? 2 : 1)].codec;
  // Programs that list an initrd stop at zeros between two streams, so they come only where the
  // kernel needs them.
  uint64_t offset = start.size() + (last == Codec::lz4 ? 4 : 0);
  if (last == Codec::none || compression.codec == Codec::none) offset = align_up(offset, 4);
  start.stream(sink);
  sink(std::string(offset - start.size(), '\0'));

  const std::vector<LaidEntry> entries = lay_out(additions, ArchiveFormat::newc, mtime);
  if (compression.codec == Codec::none) {
    write_plain(entries, sink);
  } else {
    std::string stream = compressed({entries, 0, size_of(entries)}, compression, nullptr);
    pad_for_appending(compression.codec, stream, offset + stream.size());
    sink(stream);
  }
  image.slice(start.size()).stream(sink);
}

void extend_tarball(const Bytes& plain, const Tree& tree, const Compression& compression,
                    int64_t mtime, const Sink& sink, PieceCache* cache) {
  const uint64_t end = for_each_member(plain, "", [](const ArchiveMember&) { return true; });
  // Unlike an initrd, a tarball may be cut anywhere.
  const uint64_t step = largest_piece(compression.codec);
  std::vector<LaidEntry> entries;
  for (uint64_t offset = 0; offset < end; offset += step) {
    entries.push_back(
        {offset * kScatter, "", plain.slice(offset, std::min(step, end - offset)), ""});
  }
  std::ranges::move(lay_out(additions_of(tree), ArchiveFormat::tar, mtime), back_inserter(entries));
  write_laid(entries, ArchiveFormat::tar, compression, sink, cache);
}

void write_tarball(const Tree& tree, const Compression& compression, int64_t mtime,
                   const Sink& sink, PieceCache* cache) {
  write_archive(tree, ArchiveFormat::tar, compression, mtime, sink, cache);
}

}  // namespace pack::inline formats
