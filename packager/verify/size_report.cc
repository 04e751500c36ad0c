#include "verify/size_report.h"

#include <algorithm>

#include "base/parallel.h"
#include "formats/igvm/memory.h"
#include "formats/image/hard_links.h"

namespace pack::verify {
namespace {

uint64_t quick_compressed_size(const Bytes& data) {
  uint64_t size = 0;
  data.stream([&](std::string_view piece) { size += compress({Codec::zstd, 1}, piece).size(); });
  return size;
}

void sort_by_cost(std::vector<SizeReport::Item>& items) {
  std::ranges::stable_sort(items, [](const auto& a, const auto& b) {
    return std::tie(a.packed, a.unpacked) > std::tie(b.packed, b.unpacked);
  });
}

}  // namespace

SizeReport measure(const OpenedImage& image, const Initrd& initrd) {
  SizeReport report;
  report.image = initrd.size;
  report.unpacked = initrd.tree.file_bytes();
  std::vector<Bytes> contents;
  SeenFiles seen;
  for (const auto& [path, entry] : initrd.tree) {
    if (!entry.is_file() || !seen.is_new(entry)) continue;
    report.files.push_back({path.str(), entry.size()});
    contents.push_back(entry.data);
    if (image.record && image.record->contents.entries.contains(path)) {
      report.files.back().origin = image.record->contents.entries.at(path).entry.origin.str();
    }
  }
  for (const ArchivedFile& file : initrd.hidden) {
    report.files.push_back(
        {file.name + (image.is_initrd() ? " (overwritten or dropped)" : " (not in the tree)"), 0});
    contents.push_back(file.data);
  }
  report.resident = resident_size(initrd.tree);
  report.ram_to_boot = ram_to_unpack(report.image, report.resident, initrd.tree.size());

  const bool compressed =
      image.is_initrd()
          ? std::ranges::any_of(initrd.segments, [](auto& one) { return one.codec != Codec::none; })
          : image.kind != ImageKind::ext4 && report.image < report.unpacked;
  parallel_for(contents.size(), [&](size_t i) {
    report.files[i].packed = compressed ? quick_compressed_size(contents[i]) : contents[i].size();
  });
  uint64_t estimated = 1;
  for (const SizeReport::Item& file : report.files) estimated += file.packed;
  const double scale =
      compressed ? static_cast<double>(report.image) / static_cast<double>(estimated) : 1;

  std::map<std::string, SizeReport::Item> directories;
  for (SizeReport::Item& file : report.files) {
    file.packed = static_cast<uint64_t>(static_cast<double>(file.packed) * scale);
    const size_t slash = file.path.rfind('/');
    SizeReport::Item& directory =
        directories[slash == 0 || slash == std::string::npos ? "/" : file.path.substr(0, slash)];
    directory.packed += file.packed;
    directory.unpacked += file.unpacked;
  }
  for (const auto& [path, sizes] : directories) {
    report.directories.push_back({path, sizes.unpacked, sizes.packed});
  }
  sort_by_cost(report.files);
  sort_by_cost(report.directories);
  return report;
}

}  // namespace pack::verify
