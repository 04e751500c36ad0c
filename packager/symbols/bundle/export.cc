#include "symbols/bundle/export.h"

#include <zstd.h>

#include <algorithm>

#include "base/error.h"
#include "base/output.h"
#include "base/parallel.h"
#include "formats/archive/codec.h"
#include "formats/archive/layout.h"

namespace pack::symbols {
namespace {

constexpr int kLevel = 3;
// Each worker holds a few jobs' worth of memory. The output is the same for any number of them.
constexpr unsigned kMostWorkers = 8;
constexpr int kJobSize = 8 * kMiB;

class ZstdStream {
 public:
  explicit ZstdStream(Sink sink) : sink_(std::move(sink)) {
    if (!zstd_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, kLevel);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_nbWorkers,
                           static_cast<int>(std::min(jobs(), kMostWorkers)));
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_jobSize, kJobSize);
  }

  void write(std::string_view data, ZSTD_EndDirective what = ZSTD_e_continue) {
    ZSTD_inBuffer in{data.data(), data.size(), 0};
    size_t pending = 0;
    do {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      pending = ZSTD_compressStream2(zstd_.get(), &out, &in, what);
      if (ZSTD_isError(pending) != 0)
        fail("compression-failed", "cannot compress the bundle: {}", ZSTD_getErrorName(pending));
      sink_({buffer_.data(), out.pos});
    } while (in.pos < in.size || (what == ZSTD_e_end && pending > 0));
  }

 private:
  Sink sink_;
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer_ = std::string(kMiB, '\0');
};

}  // namespace

void export_bundle(const Bundle& bundle, int64_t time, const Sink& sink) {
  std::vector<std::pair<ImagePath, Entry>> entries;
  for (const ListedFile& file : bundle.files()) {
    entries.emplace_back(file.path,
                         file.link.empty() ? Entry::file(file.data) : Entry::symlink(file.link));
  }
  ZstdStream out(sink);
  visit_bytes(lay_out(entries, ArchiveFormat::tar, time), 0, UINT64_MAX,
              [&](std::string_view data) { out.write(data); });
  out.write("", ZSTD_e_end);
}

uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time) {
  if (is_dir(file))
    fail("foreign-file", "{} is a directory\n  name the .tar.zst file to write", file.native());
  // An export may replace the one that it was read from.
  const Output output(file, {});
  output.require_own("exported bundle",
                     [](const Bytes& old) { return detect_codec(old.view()) == Codec::zstd; });
  uint64_t size = 0;
  output.write([&](const Sink& sink) {
    export_bundle(bundle, time, [&](std::string_view data) {
      sink(data);
      size += data.size();
    });
  });
  return size;
}

}  // namespace pack::symbols
