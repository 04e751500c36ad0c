#include "formats/archive/layout.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/log.h"
#include "formats/archive/newc.h"

namespace pack::inline formats {
namespace {

struct Item {
  std::string name;
  const Entry* entry;
  uint64_t path_hash;
  uint32_t inode;
  unsigned links = 1;
  // Of the names of a hard link, newc gives the data to the last and tar to the first.
  bool has_data = true;
  std::string first_name{};
};

// FNV-1a, then mixed, because names that differ only at their end must not sort in a pattern.
uint64_t hash_of(std::string_view path) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : path) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
  return hash;
}

std::vector<Item> plan(const NamedEntries& entries, ArchiveFormat format) {
  const bool is_tar = format == ArchiveFormat::tar;
  std::vector<Item> items;
  std::map<uint64_t, std::vector<size_t>> groups;
  std::unordered_set<uint32_t> inodes{0};
  for (const auto& [path, entry] : entries) {
    if (is_tar && entry.type == EntryType::socket) {
      warn("left-out", "{} is left out: tar cannot hold a socket", path.str());
      continue;
    }
    if (entry.link_group != 0 && entry.is_file()) groups[entry.link_group].push_back(items.size());
    // Counting would renumber all that follows a new entry. Some readers take 32 bits as signed.
    const uint64_t hash = hash_of(path.str());
    auto inode = static_cast<uint32_t>(hash >> 34);
    while (!inodes.insert(inode).second) ++inode;
    items.push_back({path.relative(), &entry, hash, inode, entry.is_dir() ? 2U : 1U});
  }
  for (const auto& [group, members] : groups) {
    for (const size_t index : members) {
      Item& item = items[index];
      item.inode = items[members.front()].inode;
      item.links = static_cast<unsigned>(members.size());
      item.has_data = index == (is_tar ? members.front() : members.back());
      if (is_tar && !item.has_data) item.first_name = items[members.front()].name;
    }
  }
  return items;
}

// Has libarchive write what goes around each entry's data.
class Framer {
 public:
  Framer(int (*set_format)(archive*), const char* options, int64_t mtime) : mtime_(mtime) {
    check(set_format(archive_.get()));
    check(archive_write_set_options(archive_.get(), options));
    check(archive_write_set_bytes_per_block(archive_.get(), 0));
    check(archive_write_open(archive_.get(), this, nullptr, collect, nullptr));
  }

  LaidEntry frame(const Item& item) {
    const Entry& entry = *item.entry;
    LaidEntry laid{item.path_hash, "", item.has_data ? entry.data : Bytes(), ""};
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                          archive_entry_free);
    // A member of that name would end the archive.
    const std::string name =
        item.name == kTrailerName || item.name.empty() ? "./" + item.name : item.name;
    archive_entry_set_pathname(header.get(), name.c_str());
    archive_entry_set_mode(header.get(), format_bits(entry.type) | entry.mode);
    archive_entry_set_uid(header.get(), entry.uid);
    archive_entry_set_gid(header.get(), entry.gid);
    const FileTime modified = entry.modified.value_or(FileTime{mtime_});
    archive_entry_set_mtime(header.get(), modified.seconds, modified.nanoseconds);
    archive_entry_set_ino(header.get(), item.inode);
    archive_entry_set_nlink(header.get(), item.links);
    archive_entry_set_rdevmajor(header.get(), entry.major);
    archive_entry_set_rdevminor(header.get(), entry.minor);
    archive_entry_set_size(header.get(), static_cast<int64_t>(laid.data.size()));
    if (entry.is_symlink()) archive_entry_set_symlink(header.get(), entry.target.c_str());
    if (!item.first_name.empty()) archive_entry_set_hardlink(header.get(), item.first_name.c_str());
    for (const auto& [key, value] : entry.extended_attributes.value_or(ExtendedAttributes())) {
      archive_entry_xattr_add_entry(header.get(), key.c_str(), value.data(), value.size());
    }

    check(archive_write_header(archive_.get(), header.get()));
    laid.header = std::exchange(collected_, {});
    // With no blocking, libarchive hands the data straight back and never reads it.
    is_at_data_ = true;
    for (size_t offset = 0; offset < laid.data.size(); offset += kGiB) {
      const std::string_view part = laid.data.view().substr(offset, kGiB);
      check(archive_write_data(archive_.get(), part.data(), part.size()));
    }
    is_at_data_ = false;
    check(archive_write_finish_entry(archive_.get()));
    laid.tail = std::exchange(collected_, {});
    return laid;
  }

  std::string trailer() {
    check(archive_write_close(archive_.get()));
    return collected_;
  }

 private:
  static la_ssize_t collect(archive* /*archive*/, void* self, const void* data, size_t size) {
    auto& framer = *static_cast<Framer*>(self);
    if (!framer.is_at_data_) framer.collected_.append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  }

  void check(la_ssize_t status) const {
    if (status < 0)
      fail("write-failed", "cannot write the archive: {}", archive_error_string(archive_.get()));
  }

  int64_t mtime_;
  std::string collected_;
  bool is_at_data_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
};

// Cuts before the entry whose path has the highest hash, and does the same to both halves, until
// they are small enough. Sizes decide only how deep that goes, never where a cut lies.
void cut_run(LaidEntries run, uint64_t most, std::vector<LaidEntries>& pieces) {
  while (run.size() > 1 && size_of(run) > most) {
    const auto cut = std::ranges::max_element(run.subspan(1), {}, &LaidEntry::path_hash);
    cut_run({run.begin(), cut}, most, pieces);
    run = {cut, run.end()};
  }
  if (!run.empty()) pieces.push_back(run);
}

bool is_ascii(const Item& item) {
  std::string names = item.name + item.entry->target + item.first_name;
  for (const auto& [name, value] : item.entry->extended_attributes.value_or(ExtendedAttributes()))
    names += name;
  return std::ranges::all_of(names,
                             [](char letter) { return static_cast<uint8_t>(letter) < 0x80; });
}

}  // namespace

std::vector<LaidEntry> lay_out(const NamedEntries& named, ArchiveFormat format, int64_t mtime) {
  const std::vector<Item> items = plan(named, format);
  const bool is_tar = format == ArchiveFormat::tar;
  // GNU's format stores names as plain bytes, but only pax has room for extended attributes
  // and for any time.
  Framer framer(is_tar ? archive_write_set_format_gnutar : archive_write_set_format_cpio_newc, "",
                mtime);
  Framer pax(archive_write_set_format_pax, "xattrheader=SCHILY", mtime);
  // GNU tar warns of this keyword, so only the names that need it get it.
  Framer binary_pax(archive_write_set_format_pax, "hdrcharset=BINARY,xattrheader=SCHILY", mtime);
  std::vector<LaidEntry> entries;
  entries.reserve(items.size());
  for (const Item& item : items) {
    const auto& attributes = item.entry->extended_attributes;
    const FileTime time = item.entry->modified.value_or(FileTime());
    const bool needs_pax = (attributes && !attributes->empty()) || time.nanoseconds != 0 ||
                           time.seconds < 0 || time.seconds > UINT32_MAX;
    Framer& for_pax = is_tar && needs_pax && is_ascii(item) ? pax : binary_pax;
    entries.push_back((is_tar && needs_pax ? for_pax : framer).frame(item));
  }
  if (entries.empty()) entries.emplace_back();
  entries.back().tail += framer.trailer();
  return entries;
}

std::vector<LaidEntries> cut_into_pieces(LaidEntries entries, uint64_t most) {
  std::vector<LaidEntries> pieces;
  size_t first = 0;
  // Left to cut_run, a large entry would shed a row of ever smaller pieces on each side.
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].size() <= most) continue;
    cut_run(entries.subspan(first, i - first), most, pieces);
    pieces.push_back(entries.subspan(i, 1));
    first = i + 1;
  }
  cut_run(entries.subspan(first), most, pieces);
  return pieces;
}

uint64_t size_of(LaidEntries entries) {
  uint64_t size = 0;
  for (const LaidEntry& entry : entries) size += entry.size();
  return size;
}

void visit_bytes(LaidEntries entries, uint64_t offset, uint64_t size,
                 const std::function<void(std::string_view)>& visit) {
  for (const LaidEntry& entry : entries) {
    for (const Bytes& all : {Bytes::borrow(entry.header), entry.data, Bytes::borrow(entry.tail)}) {
      const Bytes wanted = all.slice(offset, size);
      wanted.stream(visit);
      offset -= std::min<uint64_t>(offset, all.size());
      size -= wanted.size();
    }
  }
}

}  // namespace pack::inline formats
