#include "symbols/bundle/export.h"

#include "base/error.h"
#include "base/output.h"
#include "base/parallel.h"
#include "formats/archive/decoder.h"
#include "formats/archive/layout.h"
#include "symbols/bundle/layout.h"

namespace pack::symbols {

void export_bundle(const Bundle& bundle, int64_t time, const Sink& sink) {
  NamedEntries entries;
  for (const ListedFile& file : bundle.files()) {
    entries.emplace_back(file.path,
                         file.link.empty() ? Entry::file(file.data) : Entry::symlink(file.link));
  }
  // A frame of zstd is what one core compresses at a time.
  constexpr uint64_t kFrame = 8 * kMiB;
  const std::vector<LaidEntry> tar = lay_out(entries, ArchiveFormat::tar, time);
  Strings frames(align_up(size_of(tar), kFrame) / kFrame);
  const auto make_frame = [&](size_t i) {
    std::string plain;
    plain.reserve(kFrame);
    visit_bytes(tar, i * kFrame, kFrame, [&](std::string_view data) { plain += data; });
    frames[i] = compress({Codec::zstd, 3}, plain);
  };
  parallel_in_order(frames.size(), make_frame,
                    [&](size_t i) { sink(std::exchange(frames[i], {})); });
}

bool is_exported_bundle(const Bytes& file) {
  return detect_codec(file.view()) == Codec::zstd &&
         first_decoded_piece(file).starts_with(std::string(kBundleList) + '\0');
}

uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time,
                       const std::vector<fs::path>& inputs) {
  if (is_dir(file))
    fail("foreign-file", "{} is a directory\n  name the .tar.zst file to write", file.native());
  uint64_t size = 0;
  Output(file, inputs)
      .only_over("exported bundle", is_exported_bundle)
      .write([&](const Sink& sink) {
        export_bundle(bundle, time, [&](std::string_view data) {
          sink(data);
          size += data.size();
        });
      });
  return size;
}

}  // namespace pack::symbols
